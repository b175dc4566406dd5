import type { DataSource, QueryResult, QueryRunner } from 'typeorm';
import { StoreUnavailableError } from '../../core/errors.js';
import { ConflictError } from '../optimistic/conflicts.js';
import { dialectOfDriver } from '../sql/dialects/detect.js';
import type { SqlConnection, SqlRow, SqlValue } from '../sql/driver.js';
import type { SqlSource } from '../sql/set-up.js';
import type { TypeOrm } from './library.js';

type IsolationLevel = Parameters<QueryRunner['startTransaction']>[0];

/** The methods that the store uses of the `pg`, `mysql2` and `oracledb` clients. Each client has only some of them. */
interface Client {
  query(statement: {
    name?: string;
    text: string;
    values?: SqlValue[];
  }): Promise<{ rows: SqlRow[]; rowCount: number | null }>;
  end(): Promise<void>;
  destroy(): void;
  break(): Promise<void>;
}

const endPg = (client: Client): void => void client.end();
const destroyMysql = (client: Client): void => client.destroy();

/**
 * How to close a hung connection, by `DataSource` type. SQL Server needs none, as its client has a `requestTimeout`.
 */
const DESTROYERS: Partial<Record<string, (client: Client) => void>> = {
  postgres: endPg,
  cockroachdb: endPg,
  mysql: destroyMysql,
  mariadb: destroyMysql,
  // On Oracle, `break` interrupts the running call, after which the transaction is rolled back.
  oracle: (client) => void client.break().catch(() => undefined),
};

type Select = (client: never, text: string, values: SqlValue[]) => Promise<SqlRow[]>;

interface MysqlClient {
  query(text: string, values: SqlValue[], callback: (error: Error | null, rows: SqlRow[]) => void): void;
}

interface SqliteClient {
  prepare(text: string): { all(...values: SqlValue[]): SqlRow[] };
}

const selectOnMysql = (client: MysqlClient, text: string, values: SqlValue[]): Promise<SqlRow[]> =>
  new Promise((resolve, reject) =>
    client.query(text, values, (error, rows) => (error ? reject(error) : resolve(rows))),
  );

/**
 * Functions that read directly from the underlying client, by `DataSource` type, to keep routine reads out of TypeORM's
 * log.
 */
const DIRECT_SELECTS: Partial<Record<string, Select>> = {
  postgres: async (client: Client, text, values) => (await client.query({ text, values })).rows,
  mysql: selectOnMysql,
  mariadb: selectOnMysql,
  'better-sqlite3': async (client: SqliteClient, text, values) => client.prepare(text).all(...values),
};

const KEY = /^\w{32,34}$/;
/** A parameter length that the `mssql` client declares as `nvarchar(max)`. */
const MSSQL_MAX_LENGTH = 65_535;

/** Creates a driver that borrows connections from a `DataSource`, always to the master and never a replica. */
export function typeOrmDriver(typeorm: TypeOrm, dataSource: DataSource): SqlSource['driver'] {
  const { type } = dataSource.options;
  return {
    dialect: type,
    async connect() {
      if (!dataSource.isInitialized) throw new StoreUnavailableError('the DataSource is not initialized');
      const runner = dataSource.createQueryRunner('master');
      // Do not connect on Aurora's Data API, where each statement is an HTTP call and there is no client.
      return new TypeOrmConnection(
        typeorm,
        runner,
        type.startsWith('aurora') ? undefined : await runner.connect(),
        type,
      );
    },
  };
}

/** Adapts a TypeORM `QueryRunner` to `SqlConnection`. */
export class TypeOrmConnection implements SqlConnection {
  readonly destroy?: () => void;
  readonly transaction?: SqlConnection['transaction'];

  constructor(
    private readonly typeorm: TypeOrm,
    readonly runner: QueryRunner,
    readonly client: Client,
    private readonly type: string,
  ) {
    const destroy = DESTROYERS[type];
    // Do not destroy a connection that TypeORM has already released after a failure, because it is not ours any more.
    if (destroy) this.destroy = () => void (runner.isReleased || destroy(client));
    // Use TypeORM's transactions only if the dialect has no statements of its own for them. On CockroachDB, TypeORM
    // would replay a failed transaction with its stale values.
    if (!dialectOfDriver(type).engine.transaction)
      this.transaction = (work) => inTransaction(runner, () => work(this));
  }

  select(text: string, values?: SqlValue[], name?: string): Promise<SqlRow[]> {
    if (name) return this.queryByName(name, text, values).then(({ rows }) => rows);
    return this.query(text, values).then(({ records }) => records);
  }

  selectQuietly(text: string, values?: SqlValue[]): Promise<SqlRow[]> {
    // Do not use the client directly once TypeORM has released it after a failure, because the pool may have lent it
    // again.
    const select = this.runner.isReleased ? undefined : DIRECT_SELECTS[this.type];
    return select?.(this.client as never, text, values ?? []) ?? this.select(text, values);
  }

  execute(text: string, values?: SqlValue[], name?: string): Promise<number> {
    if (name) return this.queryByName(name, text, values).then(({ rowCount }) => rowCount ?? 0);
    return this.query(text, values).then(({ affected }) => affected ?? 0);
  }

  executeForInsertId(text: string): Promise<number> {
    return this.query(text).then(({ raw }) => Number(raw.insertId));
  }

  isInAppTransaction(): boolean {
    return this.runner.isTransactionActive;
  }

  release(): Promise<void> {
    return this.runner.release();
  }

  /** Logs and runs a named prepared statement directly on the `pg` client, because TypeORM cannot name statements. */
  private queryByName(name: string, text: string, values?: SqlValue[]): ReturnType<Client['query']> {
    this.runner.connection.logger.logQuery(text, values, this.runner);
    return this.client.query({ name, text, values });
  }

  private query(text: string, values?: SqlValue[]): Promise<QueryResult> {
    const sent = this.type === 'mssql' ? values?.map((value) => withFixedType(this.typeorm, value)) : values;
    return this.runner.query(text, sent, true).catch((error: unknown) => {
      // This error means that the connection was lost before the statement was sent, so report it as safe to retry.
      throw error instanceof this.typeorm.QueryRunnerAlreadyReleasedError
        ? new ConflictError(error.message)
        : error;
    });
  }
}

/**
 * Declares a state text as `nvarchar(max)`. The client would declare its exact length, and SQL Server would cache a
 * plan for each length.
 */
function withFixedType({ MssqlParameter }: TypeOrm, value: SqlValue): unknown {
  const isState = typeof value === 'string' && !KEY.test(value);
  return isState ? new MssqlParameter(value, 'nvarchar', MSSQL_MAX_LENGTH) : value;
}

async function inTransaction<T>(runner: QueryRunner, work: () => Promise<T>): Promise<T> {
  try {
    await runner.startTransaction(isolationLevelOf(runner.connection));
    const result = await work();
    await runner.commitTransaction();
    return result;
  } catch (error) {
    // Ignore a failed rollback: after a deadlock, the server has already rolled back.
    await runner.rollbackTransaction().catch(() => undefined);
    throw error;
  }
}

/**
 * Picks the isolation level. Any is exact, since rows are locked before being read, but READ COMMITTED conflicts least.
 */
function isolationLevelOf({ driver, options }: DataSource): IsolationLevel {
  // On SQL Server, use the app's configured level, because ours would stay on the pooled connection afterwards.
  const ofConnections = options.type === 'mssql' && options.options?.connectionIsolationLevel;
  if (typeof ofConnections === 'string') return ofConnections.replace('_', ' ') as IsolationLevel;
  // Use the engine's default if the driver lists its supported levels and READ COMMITTED is not among them.
  const { supportedIsolationLevels: levels } = driver as { supportedIsolationLevels?: readonly string[] };
  return !levels || levels.includes('READ COMMITTED') ? 'READ COMMITTED' : undefined;
}
