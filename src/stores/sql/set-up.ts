import { describeError, invalid, RateLimitConfigError, StoreUnavailableError } from '../../core/errors.js';
import type { StoreContext } from '../../core/store.js';
import { ConflictError, retryConflicts } from '../optimistic/conflicts.js';
import type { Connections } from './connections.js';
import {
  type DialectName,
  dialectOfDriver,
  dialectOfMysqlVersion,
  dialectOfVersion,
  overrideDialect,
} from './dialects/detect.js';
import type { Dialect } from './dialects/dialect.js';
import { mysql } from './dialects/mysql.js';
import { postgres } from './dialects/postgres.js';
import { sqliteOutlivingRollbacks } from './dialects/uncommitted.js';
import type { SqlDriver } from './driver.js';
import type { SqlStoreOptions } from './options.js';
import { readClock } from './read.js';
import { COLUMNS } from './row.js';
import type { Schema } from './schema.js';
import type { Session } from './session.js';
import { Table } from './table.js';

/** The parts in which `SqlStore` and `TypeOrmStore` differ: the driver, the table's schema and the options. */
export interface SqlSource {
  /** Lends connections. Its `dialect` may also be any `type` of a TypeORM `DataSource`. */
  readonly driver: Pick<SqlDriver, 'connect'> & { readonly dialect: string };
  /**
   * Returns the table's schema. It is called at each set-up, because an ORM learns its default schema only on
   * connecting.
   */
  schema(): Schema;
  readonly options: SqlStoreOptions & { readonly dialect?: DialectName };
  /** Where the options were given, for messages: `new SqlStore()`. */
  readonly location: string;
}

/** Detects the engine, and checks the table or creates it. `onMissing` is called first if the table does not exist. */
export async function setUp(
  source: SqlSource,
  connections: Connections,
  { warn, onMissing }: Pick<StoreContext, 'warn'> & { onMissing(schema: Schema): void },
): Promise<Table> {
  const { options, location } = source;
  const dialect = await detectDialect(source, connections);
  const schema = source.schema();
  const run = <T>(work: (session: Session) => Promise<T>): Promise<T> =>
    retryConflicts(() => connections.run(dialect.engine, schema, work));

  await run(async (session) => {
    if (await schema.exists(session)) {
      await checkColumns(session, schema, location);
    } else {
      onMissing(schema);
      const elsewhere = await schema.findElsewhere?.(session);
      const useThat = `If you meant ${elsewhere}, give ${location} the tableName '${elsewhere}'.`;
      if (options.createTable === false) {
        const fix = elsewhere ? useThat : `${schema.migrationAdvice}, or set createTable to true.`;
        throw new RateLimitConfigError(
          `The table ${schema.name} does not exist, and createTable is false in ${location}. ${fix}`,
        );
      }
      if (elsewhere)
        warn(`The table ${schema.name} is being created in the connection's default schema. ${useThat}`);
      await createTable(session, schema, warn);
    }
    // `readClock` throws if autocommit is off. The transaction that the statements above began is then ended, and they
    // are retried.
    await readClock(session);
    await dialect.engine.checkTable?.((text) => session.select(text), schema);
  });
  return new Table(connections, schema, dialect, options.durable ?? true);
}

async function detectDialect(source: SqlSource, connections: Connections): Promise<Dialect> {
  const { driver, options } = source;
  let detected = dialectOfDriver(driver.dialect);
  checkDurable(source, detected);
  if (driver.dialect === 'postgres') {
    detected = await connections.run(detected.engine, source.schema(), async (session) => {
      const [{ version }] = await session.select('SELECT version() AS "version"');
      const dialect = dialectOfVersion(String(version));
      connections.prepares = dialect === postgres && (await isDirect(session));
      return dialect;
    });
    checkDurable(source, detected);
  } else if (detected === mysql) {
    const [{ version, completion }] = await connections.run(mysql.engine, source.schema(), (session) =>
      session.select('SELECT VERSION() AS version, CONCAT(@@completion_type) AS completion'),
    );
    // Add `NO CHAIN NO RELEASE` to a COMMIT only if the server's setting requires it, because Vitess cannot parse that.
    connections.commitHasSideEffects = completion !== 'NO_CHAIN';
    detected = dialectOfMysqlVersion(String(version));
  }
  return detected.engine.sharesConnection
    ? sqliteOutlivingRollbacks()
    : overrideDialect(detected, options.dialect);
}

/** Whether the connection goes straight to PostgreSQL. A pooler such as PgBouncer reports a made-up process id. */
async function isDirect(session: Session): Promise<boolean> {
  const { processID } = Object(session.connection.client) as { processID?: number };
  if (processID === undefined) return false;
  const [{ pid }] = await session.select('SELECT pg_backend_pid() AS pid');
  return Number(pid) === processID;
}

function checkDurable({ options, location }: SqlSource, { engine }: Dialect): void {
  if (options.durable === false && !engine.canDeferFlush)
    throw invalid(
      'durable',
      false,
      location,
      'Only PostgreSQL can choose this for one commit. Leave it out.',
    );
}

async function createTable(session: Session, schema: Schema, warn: StoreContext['warn']): Promise<void> {
  try {
    // Create the table and its index in one transaction, so that where DDL is transactional neither exists alone.
    await session.transaction(() => schema.create(session));
  } catch (cause) {
    if (await schema.exists(session)) {
      // The table exists, so another node that started at the same time created it first. That needs no warning.
      if (cause instanceof ConflictError || /already|duplicate/i.test(describeError(cause))) return;
      return warn(
        `The table ${schema.name} may lack its index on purge_at_ms, which the purge needs: ${describeError(cause)}`,
      );
    }
    // Rethrow a conflict as it is, so that set-up is retried. The wait for another node's CREATE TABLE may have run
    // out.
    if (cause instanceof ConflictError) throw cause;
    throw new StoreUnavailableError(
      `the table ${schema.name} could not be created (${describeError(cause)}). ${schema.migrationAdvice} as a user who may create tables`,
      { cause },
    );
  }
}

/** Throws a `RateLimitConfigError` if the table lacks any of our columns, as when the name belongs to another table. */
async function checkColumns(session: Session, schema: Schema, location: string): Promise<void> {
  // Columns get the alias `r.`, because SQLite would otherwise read an unknown quoted name as a string.
  const select = (columns: readonly string[]): Promise<unknown> =>
    session.select(
      `SELECT ${['1', ...columns.map((name) => `r.${session.quote(name)}`)]} FROM ${session.table} r WHERE 1 = 0`,
    );
  try {
    // On PostgreSQL, use a transaction for its lock timeout. A wait for a locked table would otherwise outlast the
    // connection.
    await (session.engine.applySettings ? session.transaction(() => select(COLUMNS)) : select(COLUMNS));
  } catch (error) {
    if (error instanceof ConflictError) throw error;
    const missing: string[] = [];
    for (const column of COLUMNS) await select([column]).catch(() => missing.push(column));
    // Select no column at all. If even that throws, the cause is a lost connection or a missing privilege.
    await select([]);
    if (missing.length === 0) throw error;
    throw new RateLimitConfigError(
      `The table ${schema.name} is not a rate limit table: it lacks ${missing.join(', ')}. Give ${location} another tableName.`,
    );
  }
}
