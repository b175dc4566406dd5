import type { DataSource, QueryResult, QueryRunner } from 'typeorm';
import { StoreUnavailableError } from '../../core/errors.js';
import { ConflictError } from '../optimistic/conflicts.js';
import { dialectOfDriver } from '../sql/dialects/detect.js';
import type { SqlConnection, SqlRow, SqlValue } from '../sql/driver.js';
import type { SqlSource } from '../sql/set-up.js';
import type { TypeOrm } from './library.js';

type IsolationLevel = Parameters<QueryRunner['startTransaction']>[0];

/** What the clients behind TypeORM's drivers have between them. */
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

/** By the `type` of the `DataSource`. SQL Server's client has a `requestTimeout` of its own. */
const DESTROYERS: Partial<Record<string, (client: Client) => void>> = {
  postgres: endPg,
  cockroachdb: endPg,
  mysql: destroyMysql,
  mariadb: destroyMysql,
  // Interrupts the call, after which the transaction is rolled back.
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

/** TypeORM cannot leave one query out of its log, so routine reads go straight to these clients. */
const DIRECT_SELECTS: Partial<Record<string, Select>> = {
  postgres: async (client: Client, text, values) => (await client.query({ text, values })).rows,
  mysql: selectOnMysql,
  mariadb: selectOnMysql,
  'better-sqlite3': async (client: SqliteClient, text, values) => client.prepare(text).all(...values),
};

const KEY = /^\w{32,34}$/;
/** What the `mssql` client takes for `nvarchar(max)`. */
const MSSQL_MAX_LENGTH = 65_535;

/** Borrows connections to the master from a `DataSource`. */
export function typeOrmDriver(typeorm: TypeOrm, dataSource: DataSource): SqlSource['driver'] {
  const { type } = dataSource.options;
  return {
    dialect: type,
    async connect() {
      if (!dataSource.isInitialized) throw new StoreUnavailableError('the DataSource is not initialized');
      const runner = dataSource.createQueryRunner('master');
      // Each statement to Aurora's Data API is an HTTP call, so there is no connection to borrow.
      return new TypeOrmConnection(
        typeorm,
        runner,
        type.startsWith('aurora') ? undefined : await runner.connect(),
        type,
      );
    },
  };
}

/** A connection that is one of TypeORM's query runners. */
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
    // TypeORM itself releases a connection that has failed.
    if (destroy) this.destroy = () => void (runner.isReleased || destroy(client));
    // Where the store can, it begins its own: TypeORM replays one on CockroachDB, with its stale values.
    if (!dialectOfDriver(type).engine.transaction)
      this.transaction = (work) => inTransaction(runner, () => work(this));
  }

  select(text: string, values?: SqlValue[], name?: string): Promise<SqlRow[]> {
    if (name) return this.queryByName(name, text, values).then(({ rows }) => rows);
    return this.query(text, values).then(({ records }) => records);
  }

  selectQuietly(text: string, values?: SqlValue[]): Promise<SqlRow[]> {
    // TypeORM releases a connection that has failed, and its pool may have lent that again.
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

  /** TypeORM has no way to name a statement, so this one goes to its pg client. */
  private queryByName(name: string, text: string, values?: SqlValue[]): ReturnType<Client['query']> {
    this.runner.connection.logger.logQuery(text, values, this.runner);
    return this.client.query({ name, text, values });
  }

  private query(text: string, values?: SqlValue[]): Promise<QueryResult> {
    const sent = this.type === 'mssql' ? values?.map((value) => withFixedType(this.typeorm, value)) : values;
    return this.runner.query(text, sent, true).catch((error: unknown) => {
      // The connection was lost between two statements, so the second was never sent.
      throw error instanceof this.typeorm.QueryRunnerAlreadyReleasedError
        ? new ConflictError(error.message)
        : error;
    });
  }
}

/** The client would declare a text by its own length, and SQL Server keeps a plan for each declaration. */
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
    // After a deadlock, the server has already rolled back.
    await runner.rollbackTransaction().catch(() => undefined);
    throw error;
  }
}

/** Any level serves, since rows are read once they are locked. READ COMMITTED has the fewest conflicts. */
function isolationLevelOf({ driver, options }: DataSource): IsolationLevel {
  // On SQL Server the level stays on the connection, so it must be the one that the app's connections have.
  const ofConnections = options.type === 'mssql' && options.options?.connectionIsolationLevel;
  if (typeof ofConnections === 'string') return ofConnections.replace('_', ' ') as IsolationLevel;
  // A driver that lists its levels refuses others.
  const { supportedIsolationLevels: levels } = driver as { supportedIsolationLevels?: readonly string[] };
  return !levels || levels.includes('READ COMMITTED') ? 'READ COMMITTED' : undefined;
}
