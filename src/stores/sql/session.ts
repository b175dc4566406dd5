import type { QueryResult, QueryRunner } from 'typeorm';
import { StoreUnavailableError } from '../../core/errors.js';
import type { Engine, Statement, Value } from './dialects/dialect.js';

/** The table's name and its list of columns, quoted for the engine. */
export interface QuotedNames {
  readonly table: string;
  readonly columns: string;
}

/** One borrowed connection. */
export class Session implements QuotedNames {
  readonly table: string;
  readonly columns: string;
  /** Ticks of the watchdog since the server last answered. */
  silentTicks = 0;
  private connecting?: Promise<unknown>;
  private connection?: { readonly raw: unknown };
  private restoreConnection?: () => void;
  private unsent: string[] = [];
  private stopWaiting?: (error: Error) => void;

  constructor(
    readonly runner: QueryRunner,
    private readonly engine: Engine,
    names: QuotedNames,
    private readonly timeoutMs: number,
  ) {
    this.table = names.table;
    this.columns = names.columns;
  }

  quote(name: string): string {
    return this.runner.connection.driver.escape(name);
  }

  async connect(): Promise<void> {
    this.connecting = this.engine.isConnectionless ? Promise.resolve() : this.runner.connect();
    this.connection = { raw: await this.wait(this.connecting) };
    this.restoreConnection = this.engine.borrow?.(this.connection.raw);
  }

  async release(): Promise<void> {
    this.restoreConnection?.();
    // A pool cannot forget a request. If it answers one that was given up, it gets the connection back.
    const released = this.connecting?.then(() => this.runner.release()).catch(() => undefined);
    if (this.connection) await released;
  }

  async query(statement: Statement): Promise<QueryResult> {
    if (this.unsent.length > 0) await this.flush();
    if (typeof statement === 'string') return this.wait(this.runner.query(statement, undefined, true));
    // Each placeholder is used once and in order, since Oracle binds by position.
    const parameters: Value[] = [];
    const { driver } = this.runner.connection;
    const text = statement((value) =>
      driver.createParameter(`p${parameters.length}`, parameters.push(value) - 1),
    );
    return this.wait(this.runner.query(text, parameters, true));
  }

  /** Runs a statement with no result. In a transaction it may wait, to share a round trip with the next. */
  async send(statement: string): Promise<void> {
    if (this.engine.joinsStatements) this.unsent.push(statement);
    else await this.query(statement);
  }

  /** Commits what `work` did, or rolls it back. On a connection shared with the app it only runs `work`. */
  async transaction<T>(work: () => Promise<T>): Promise<T> {
    if (this.engine.sharesConnection) return work();
    const begin = this.engine.begin?.(this.timeoutMs);
    try {
      if (begin) for (const statement of begin) await this.send(statement);
      else await this.runner.startTransaction(isolationLevel(this.runner));
      const result = await work();
      await (begin ? this.flush('COMMIT') : this.runner.commitTransaction());
      return result;
    } catch (error) {
      this.unsent = [];
      // A connection that may still be in a transaction must not go back to the pool.
      if (this.connection)
        await (begin ? this.flush('ROLLBACK') : this.runner.rollbackTransaction()).catch(() => this.giveUp());
      throw error;
    }
  }

  /** Sends the statements that are waiting, followed by `last`. */
  async flush(...last: string[]): Promise<void> {
    const statements = [...this.unsent.splice(0), ...last];
    if (statements.length > 0) await this.wait(this.runner.query(statements.join(';\n')));
  }

  /** Waits for a call to the server, unless `giveUp` comes first. */
  wait<T>(answer: Promise<T>): Promise<T> {
    this.silentTicks = 0;
    return new Promise((resolve, reject) => {
      this.stopWaiting = reject;
      answer.then(resolve, reject);
    });
  }

  /** Fails the call in progress and closes the connection. One that cannot be closed is left to its driver. */
  giveUp(): void {
    if (this.connection && !this.engine.sever) return;
    this.stopWaiting?.(
      new StoreUnavailableError(
        this.connection ? 'the database stopped answering' : 'the pool gave no connection',
      ),
    );
    // TypeORM itself releases a connection that has failed.
    if (this.connection && !this.runner.isReleased) this.engine.sever?.(this.connection.raw);
    this.connection = undefined;
  }
}

/** A driver that lists its levels refuses others. Its default serves too, since rows are read once locked. */
function isolationLevel({ connection }: QueryRunner): 'READ COMMITTED' | undefined {
  const { supportedIsolationLevels: levels } = connection.driver as {
    supportedIsolationLevels?: readonly string[];
  };
  return !levels || levels.includes('READ COMMITTED') ? 'READ COMMITTED' : undefined;
}
