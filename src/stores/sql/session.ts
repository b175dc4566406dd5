import { digest } from '../../core/digest.js';
import { describeError, StoreUnavailableError } from '../../core/errors.js';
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

/** The server does not have the prepared statements that the client believes it has. */
export class UnpreparedError extends ConflictError {}

const ERROR_CLASSES = { conflict: ConflictError, lockTimeout: LockTimeoutError, unprepared: UnpreparedError };

const names = new Map<string, string>();

/** A name follows from its text, so that whichever server knows it runs the right statement. */
function nameOf(text: string): string {
  return names.get(text) ?? names.set(text, `rate_limits_${digest(text)}`).get(text)!;
}

/** One piece of work on one borrowed connection. */
export class Session {
  /** Ticks of the watchdog since the server last answered. */
  silentTicks = 0;
  isInTransaction = false;
  connection!: SqlConnection;
  /** The connection, or the transaction that its driver has begun. */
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
      // A pool cannot forget a request. If it answers one that was given up, it gets the connection back.
      else this.connecting?.then((connection) => connection.release()).catch(() => undefined);
    } catch {
      // The work has its own outcome, which this must not replace.
    }
  }

  /** `prepare` is for a statement whose text is one of a few. */
  select(statement: Statement, { prepare = false } = {}): Promise<readonly SqlRow[]> {
    if (this.unsent.length > 0) return this.flush().then(() => this.select(statement, { prepare }));
    const { text, values, name } = this.render(statement, prepare);
    return this.wait(this.queries.select(text, values, name));
  }

  /** Undefined, with nothing sent, if the driver cannot tell. */
  executeForInsertId(text: string): Promise<number> | undefined {
    return this.queries.executeForInsertId && this.wait(this.queries.executeForInsertId(text));
  }

  /** Resolves to how many rows the statement changed. */
  execute(statement: Statement, { prepare = false } = {}): Promise<number> {
    if (this.unsent.length > 0) return this.flush().then(() => this.execute(statement, { prepare }));
    const { text, values, name } = this.render(statement, prepare);
    return this.wait(this.queries.execute(text, values, name));
  }

  /** Runs a statement of a transaction. It may be kept back, to share a round trip with the next. */
  async send(statement: string): Promise<void> {
    if (this.engine.joinsStatements && !this.connection.transaction) this.unsent.push(statement);
    else await this.execute(statement);
  }

  /** Sends the statements that were kept back, followed by `last`. */
  async flush(...last: string[]): Promise<void> {
    const statements = [...this.unsent.splice(0), ...last];
    if (statements.length > 0) await this.wait(this.queries.execute(statements.join(';\n')));
  }

  /** Commits what `work` did, or rolls it back. On a connection shared with the app it only runs `work`. */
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

  /** Waits for a call to the server, unless `giveUp` comes first. */
  wait<T>(answer: Promise<T>): Promise<T> {
    this.silentTicks = 0;
    return new Promise((resolve, reject) => {
      this.stopWaiting = reject;
      answer.then(resolve, (error) => reject(this.interpret(error)));
    });
  }

  /** Fails the call in progress and closes the connection. One that cannot be closed is left to its driver. */
  giveUp(): void {
    if (this.isUsable && !this.connection.destroy) return;
    const reason = this.isUsable ? 'the database stopped answering' : 'the pool gave no connection';
    this.stopWaiting?.(new StoreUnavailableError(reason));
    this.destroy();
  }

  private async inOwnTransaction<T>(work: () => Promise<T>): Promise<T> {
    const { begin, commit, rollback } = this.engine.transaction!;
    try {
      for (const statement of begin) await this.send(statement);
      const result = await work();
      await this.flush(commit);
      return result;
    } catch (error) {
      this.unsent = [];
      // A connection that may still be in a transaction must not go back to the pool.
      if (this.isUsable) await this.flush(rollback).catch(() => this.destroy());
      throw error;
    }
  }

  private inDriversTransaction<T>(work: () => Promise<T>): Promise<T> {
    return this.connection.transaction!((queries) => {
      this.queries = queries;
      return work();
    }).catch((error) => Promise.reject(this.interpret(error)));
  }

  private interpret(error: unknown): unknown {
    if (error instanceof ConflictError) return error;
    const kind = this.engine.kindOf(Object(error));
    // After a failover the old primary may live on as a replica. Only a new connection finds the new one.
    if (kind === 'readOnly') this.destroy();
    return kind && kind !== 'readOnly'
      ? new ERROR_CLASSES[kind](describeError(error), { cause: error })
      : error;
  }

  private destroy(): void {
    if (this.isUsable) this.connection.destroy?.();
    this.isUsable = false;
  }

  private render(
    statement: Statement,
    prepare: boolean,
  ): { text: string; values?: SqlValue[]; name?: string } {
    // Each placeholder is used once and in order, since most drivers bind by position.
    const values: SqlValue[] = [];
    const bind: Bind = (value) => this.spelling.placeholder(values.push(value) - 1);
    const text = typeof statement === 'string' ? statement : statement(bind);
    const name = prepare && this.settings.prepares ? nameOf(text) : undefined;
    return { text, values: values.length > 0 ? values : undefined, name };
  }
}
