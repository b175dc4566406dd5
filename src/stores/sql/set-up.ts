import type { DataSource, Table } from 'typeorm';
import { describeError, RateLimitConfigError, StoreUnavailableError } from '../../core/errors.js';
import { dialectOfDriver, dialectOfVersion, overrideDialect } from './dialects/detect.js';
import type { Dialect } from './dialects/dialect.js';
import type { TypeOrmStoreOptions } from './options.js';
import { defineTable } from './rate-limit.entity.js';
import { COLUMNS } from './row.js';
import type { QuotedNames, Session } from './session.js';
import type { Sessions } from './sessions.js';
import { outlivingRollbacks } from './uncommitted.js';

const RUN_MIGRATION = "Run the CreateRateLimitsTable migration from 'nestjs-rate-limits/typeorm'";

/** A table that exists, and the way to reach it. */
export interface Database {
  readonly dialect: Dialect;
  run<T>(work: (session: Session) => Promise<T>): Promise<T>;
}

/** Finds out which engine is there, and makes sure of the table. */
export async function setUp(
  dataSource: DataSource,
  sessions: Sessions,
  options: TypeOrmStoreOptions,
): Promise<Database> {
  const { type } = dataSource.options;
  const table = defineTable(dataSource, options.tableName);
  const names = quoteNames(dataSource, table);

  let detected = dialectOfDriver(type);
  if (type === 'postgres') {
    const { records } = await sessions.run(detected.engine, names, (session) =>
      session.query('SELECT version() AS "version"'),
    );
    detected = dialectOfVersion(records[0].version);
  }
  const chosen = overrideDialect(detected, options.dialect);
  const dialect = chosen.engine.sharesConnection ? outlivingRollbacks(chosen) : chosen;
  const database: Database = { dialect, run: (work) => sessions.run(dialect.engine, names, work) };

  await database.run(async (session) => {
    if (await hasTable(session, table)) return checkColumns(session, table);
    if (options.createTable) return createTable(session, dialect, table);
    throw new RateLimitConfigError(
      `The table ${table.name} does not exist, and createTable is false in new TypeOrmStore(). ${RUN_MIGRATION}, or set createTable to true.`,
    );
  });
  return database;
}

function quoteNames({ driver }: DataSource, table: Table): QuotedNames {
  const { tableName, schema, database } = driver.parseTableName(table);
  const path = driver.buildTableName(tableName, schema, database).split('.');
  return {
    // SQL Server leaves the default schema empty: database..table.
    table: path.map((name) => name && driver.escape(name)).join('.'),
    columns: COLUMNS.map((column) => driver.escape(column)).join(),
  };
}

function hasTable(session: Session, table: Table): Promise<boolean> {
  return session.wait(session.runner.hasTable(table));
}

async function createTable(session: Session, { engine }: Dialect, table: Table): Promise<void> {
  try {
    // Where DDL is transactional, the table never exists without its index.
    await session.transaction(async () => {
      await session.flush();
      await session.wait(session.runner.createTable(table));
    });
  } catch (cause) {
    // Of nodes that start together, all but one fail here.
    if (await hasTable(session, table)) return;
    // The wait for another node's CREATE TABLE ran out, which is worth another attempt.
    if (engine.isConflict(Object(cause))) throw cause;
    throw new StoreUnavailableError(
      `the table ${table.name} could not be created (${describeError(cause)}). ${RUN_MIGRATION} as a user who may create tables`,
      { cause },
    );
  }
}

/** The name may be taken by a table of the app's own, or of another limiter. */
async function checkColumns(session: Session, table: Table): Promise<void> {
  // Without the alias, SQLite would take an unknown quoted name for a string.
  const select = (columns: readonly string[]): Promise<unknown> =>
    session.query(
      `SELECT ${['1', ...columns.map((name) => `r.${session.quote(name)}`)]} FROM ${session.table} r WHERE 1 = 0`,
    );
  try {
    await select(COLUMNS);
  } catch (error) {
    const missing: string[] = [];
    for (const column of COLUMNS) await select([column]).catch(() => missing.push(column));
    // If this fails too, the trouble is a lost connection or a missing privilege.
    await select([]);
    if (missing.length === 0) throw error;
    throw new RateLimitConfigError(
      `The table ${table.name} is not a rate limit table: it lacks ${missing.join(', ')}. Give new TypeOrmStore() another tableName.`,
    );
  }
}
