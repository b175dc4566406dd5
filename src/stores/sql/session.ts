import { digest } from '../../core/digest.js';
import { CommandSkippedError, describeError, StoreUnavailableError } from '../../core/errors.js';
import { UnconfirmedWriteError } from '../failures.js';
import { ConflictError, LockTimeoutError } from '../optimistic/conflicts.js';
import type { SqlConnection, SqlDriver, SqlQueries, SqlRow, SqlValue } from './driver.js';
import type { Bind, Engine, SessionSettings } from './engine.js';

export type Statement = string | ((bind: Bind) => string);

/** How the table, other names and placeholders are written for one driver. */
export interface Spelling {
  /** The table's name, quoted. */
  readonly table: string;
  quote(name: string): string;
  /** The placeholder for the value at this index, from 0. */
  placeholder(index: number): string;
}

/** `SqlQueries` for a client with a query log. `selectQuietly` runs a read without logging it. */
export interface QuietQueries extends SqlQueries {
  selectQuietly?: SqlQueries['select'];
}

/** The server does not have the prepared statements that the client believes it has. */
export class UnpreparedError extends ConflictError {}

const ERROR_CLASSES = { conflict: ConflictError, lockTimeout: LockTimeoutError, unprepared: UnpreparedError };

const names = new Map<string, string>();

/** Returns a prepared statement's name. It is a digest of the text, so one name can never mean two statements. */
function nameOf(text: string): string {
  return names.get(text) ?? names.set(text, `rate_limits_${digest(text)}`).get(text)!;
}

/** Runs the statements of one piece of work on one borrowed connection. */
export class Session {
  /** How many times the watchdog has ticked since the latest call to the server began. */
  silentTicks = 0;
  isInTransaction = false;
  connection!: SqlConnection;
  /** Where statements are sent: the connection, or the transaction that its driver has begun. */
  private queries!: SqlQueries;
  private connecting?: Promise<SqlConnection>;
  private isUsable = false;
  private restoreClient?: () => void;
  private unsent: string[] = [];
  private stopWaiting?: (error: Error) => void;

  constructor(
    readonly engine: Engine,
    readonly spelling: Spelling,
    readonly settings: SessionSettings,
  ) {}

  get table(): string {
    return this.spelling.table;
  }

  get isInAppTransaction(): boolean {
    return Boolean(this.engine.sharesConnection && this.connection.isInAppTransaction?.());
  }

  quote(name: string): string {
    return this.spelling.quote(name);
  }

  async connect(driver: Pick<SqlDriver, 'connect'>): Promise<void> {
    this.connecting = driver.connect();
    this.queries = this.connection = await this.wait(this.connecting);
    this.isUsable = true;
    if (this.connection.client) this.restoreClient = this.engine.borrow?.(this.connection.client);
  }

  async release(): Promise<void> {
    this.restoreClient?.();
    try {
      if (this.isUsable) await this.connection.release();
      // A request to the pool cannot be cancelled. If we gave up on it, release the connection whenever it arrives.
      else this.connecting?.then((connection) => connection.release()).catch(() => undefined);
    } catch {
      // Ignore a failed release, so that it does not replace the result of the work.
    }
  }

  /**
   * Runs a statement that returns rows. Set `prepare` if its text is one of a few, and `writes` if it also changes
   * rows.
   */
  select(statement: Statement, { prepare = false, writes = false } = {}): Promise<readonly SqlRow[]> {
    if (this.unsent.length > 0) return this.flush().then(() => this.select(statement, { prepare, writes }));
    const { text, values, name } = this.render(statement, prepare);
    const queries: QuietQueries = this.queries;
    if (this.settings.isQuiet && queries.selectQuietly) return this.wait(queries.selectQuietly(text, values));
    return this.wait(queries.select(text, values, name), writes && !this.isInTransaction);
  }

  /**
   * Runs a statement and resolves to its `insertId`. If the driver cannot do that, it sends nothing and returns
   * undefined.
   */
  executeForInsertId(text: string): Promise<number> | undefined {
    const answer = this.queries.executeForInsertId?.(text);
    return answer && this.wait(answer, !this.isInTransaction);
  }

  /** Runs a statement, and resolves to how many rows it changed. */
  execute(statement: Statement, { prepare = false } = {}): Promise<number> {
    if (this.unsent.length > 0) return this.flush().then(() => this.execute(statement, { prepare }));
    const { text, values, name } = this.render(statement, prepare);
    return this.wait(this.queries.execute(text, values, name), !this.isInTransaction);
  }

  /** Runs a statement in a transaction. If the engine allows, it is buffered until `flush`, to save a round trip. */
  async send(statement: string): Promise<void> {
    if (this.engine.joinsStatements && !this.connection.transaction) this.unsent.push(statement);
    else await this.execute(statement);
  }

  /** Sends the buffered statements, followed by `last`, in one call. */
  async flush(...last: string[]): Promise<void> {
    const statements = [...this.unsent.splice(0), ...last];
    if (statements.length > 0) await this.wait(this.queries.execute(statements.join(';\n')));
  }

  /** Commits or rolls back the transaction that is open on the connection. */
  end(how: 'commit' | 'rollback', commitHasSideEffects = this.settings.commitHasSideEffects): Promise<void> {
    const { transaction, plainEndClause } = this.engine;
    return this.flush(
      commitHasSideEffects && plainEndClause ? `${transaction![how]} ${plainEndClause}` : transaction![how],
    );
  }

  /** Runs `work` in a transaction. If one is already open, or the app shares the connection, it just runs `work`. */
  async transaction<T>(work: () => Promise<T>): Promise<T> {
    if (this.engine.sharesConnection || this.isInTransaction) return work();
    const workWithSettings = async (): Promise<T> => {
      if (this.engine.applySettings) await this.send(this.engine.applySettings(this.settings));
      return work();
    };
    this.isInTransaction = true;
    try {
      return await (this.connection.transaction
        ? this.inDriversTransaction(workWithSettings)
        : this.inOwnTransaction(workWithSettings));
    } finally {
      this.isInTransaction = false;
      this.queries = this.connection;
    }
  }

  /**
   * Waits for a call to the server, unless `giveUp` fails it first. Set `commits` if the call commits a change, so that
   * an unclear failure becomes an `UnconfirmedWriteError`.
   */
  wait<T>(answer: Promise<T>, commits = false): Promise<T> {
    this.silentTicks = 0;
    return new Promise((resolve, reject) => {
      this.stopWaiting = (error) => reject(this.interpret(error, commits));
      answer.then(resolve, this.stopWaiting);
    });
  }

  /** Fails the call in progress and closes the connection. It does nothing if the driver cannot close a connection. */
  giveUp(): void {
    if (this.isUsable && !this.connection.destroy) return;
    const reason = this.isUsable ? 'the database stopped answering' : 'the pool gave no connection';
    this.stopWaiting?.(new StoreUnavailableError(reason));
    this.destroy();
  }

  private async inOwnTransaction<T>(work: () => Promise<T>): Promise<T> {
    try {
      for (const statement of this.engine.transaction!.begin) await this.send(statement);
      const result = await work();
      await this.end('commit').catch((error: unknown) => Promise.reject(this.interpret(error, true)));
      return result;
    } catch (error) {
      this.unsent = [];
      // A connection that may still be in a transaction must not go back to the pool.
      if (this.isUsable) await this.end('rollback').catch(() => this.destroy());
      throw error;
    }
  }

  private async inDriversTransaction<T>(work: () => Promise<T>): Promise<T> {
    let isCommitting = false;
    try {
      return await this.connection.transaction!(
        async (queries) => {
          this.queries = queries;
          const result = await work();
          isCommitting = true;
          return result;
        },
        this.engine.isSerializable ? 'SERIALIZABLE' : 'READ COMMITTED',
      );
    } catch (error) {
      throw this.interpret(error, isCommitting);
    }
  }

  /**
   * Converts a driver's error into a `ConflictError` if it can be retried, or an `UnconfirmedWriteError` if the call
   * `commits` and may have been applied. Other errors are returned as they are.
   */
  private interpret(error: unknown, commits: boolean): unknown {
    if (error instanceof ConflictError || error instanceof CommandSkippedError) return error;
    const kind = this.engine.kindOf(Object(error));
    // Close a read-only connection. After a failover it may lead to the old primary, and only a new one finds the new
    // primary.
    if (kind === 'readOnly') this.destroy();
    else if (kind) return new ERROR_CLASSES[kind](describeError(error), { cause: error });
    const mayBeApplied = commits && !kind && !this.engine.wasRolledBack?.(Object(error));
    return mayBeApplied ? new UnconfirmedWriteError(error) : error;
  }

  private destroy(): void {
    if (this.isUsable) this.connection.destroy?.();
    this.isUsable = false;
  }

  private render(
    statement: Statement,
    prepare: boolean,
  ): { text: string; values?: SqlValue[]; name?: string } {
    // `bind` adds a new placeholder on every call, even for a repeated value, because most drivers bind by position.
    const values: SqlValue[] = [];
    const bind: Bind = (value) => this.spelling.placeholder(values.push(value) - 1);
    const text = typeof statement === 'string' ? statement : statement(bind);
    const name = prepare && this.settings.prepares ? nameOf(text) : undefined;
    return { text, values: values.length > 0 ? values : undefined, name };
  }
}
