import { digest } from '../../core/digest.js';
import { parseOption } from '../../core/options.js';
import { isTableNamed } from './dialects/mysql-terms.js';
import type { SqlDriver } from './driver.js';
import { checkDialect } from './drivers/supported.js';
import { DEFAULT_TABLE_NAME, SQL_OPTION_PARSERS } from './options.js';
import { COLUMNS, type Row } from './row.js';
import type { Session, Spelling } from './session.js';

/** Names, finds and creates the rate limit table. */
export interface Schema extends Spelling {
  /** The table's name, for messages. */
  readonly name: string;
  /** Tells the user how to create the table, as a sentence with no full stop. */
  readonly migrationAdvice: string;
  exists(session: Session): Promise<boolean>;
  /** Returns the full name of a table with the same name in a schema that the connection does not search, if any. */
  findElsewhere?(session: Session): Promise<string | undefined>;
  create(session: Session): Promise<void>;
}

type PlainDialect = SqlDriver['dialect'];

const MAX_NAME_LENGTH = 63;

const COLUMN_TYPES: Record<keyof Row, string> = {
  store_key: 'varchar(34) NOT NULL PRIMARY KEY',
  format_version: 'integer NOT NULL',
  spent: 'integer NOT NULL',
  until_ms: 'decimal(16,0) NOT NULL',
  state: 'text',
  purge_at_ms: 'decimal(16,0) NOT NULL',
};

/** Returns the statements that create the rate limit table and its index if they are missing, for a migration. */
export function createTableSql(
  dialect: SqlDriver['dialect'],
  tableName: string = DEFAULT_TABLE_NAME,
): string[] {
  checkDialect(dialect, 'createTableSql()');
  parseOption(SQL_OPTION_PARSERS.tableName, 'tableName', tableName, 'createTableSql()');
  const { table, quote } = spellingOf(dialect, tableName);
  const { schema, name } = splitName(tableName);
  const columns = COLUMNS.map((column) => `${column} ${COLUMN_TYPES[column]}`).join(', ');
  const index = quote(indexName(name));
  if (isMysql(dialect))
    return [`CREATE TABLE IF NOT EXISTS ${table} (${columns}, INDEX ${index} (purge_at_ms)) ENGINE=InnoDB`];

  // SQLite wants the schema before the name of the index, and PostgreSQL before that of the table.
  const target =
    dialect === 'sqlite' && schema ? `${quote(schema)}.${index} ON ${quote(name)}` : `${index} ON ${table}`;
  return [
    `CREATE TABLE IF NOT EXISTS ${table} (${columns})`,
    `CREATE INDEX IF NOT EXISTS ${target} (purge_at_ms)`,
  ];
}

/** Creates the `Schema` for a `SqlStore`, which finds and creates its table with plain SQL. */
export function plainSchema(driver: SqlDriver, tableName: string = DEFAULT_TABLE_NAME): Schema {
  const { dialect, migrationAdvice } = driver;
  const spelling = spellingOf(dialect, tableName);
  return {
    ...spelling,
    name: tableName,
    migrationAdvice:
      migrationAdvice ??
      `Run the statements of createTableSql('${dialect}', '${tableName}') from 'nestjs-rate-limits/sql'`,
    exists: async (session) => (await session.select(findTable(dialect, tableName, spelling))).length > 0,
    async findElsewhere(session) {
      // Search only for an ORM's driver on PostgreSQL. With Prisma's adapter, migrations can use a schema that raw
      // queries do not.
      if (dialect !== 'postgres' || !migrationAdvice || splitName(tableName).schema) return undefined;
      // Leave out the schemas that the connection searches, where another process may just have created the table.
      const [other] = await session.select(
        `SELECT schemaname::text FROM pg_tables
         WHERE tablename = '${tableName}' AND schemaname <> ALL(current_schemas(true)) ORDER BY 1`,
      );
      return other && `${other.schemaname}.${tableName}`;
    },
    async create(session) {
      for (const statement of createTableSql(dialect, tableName)) await session.execute(statement);
    },
  };
}

function spellingOf(dialect: PlainDialect, tableName: string): Spelling {
  const mark = isMysql(dialect) ? '`' : '"';
  const quote = (name: string): string => mark + name + mark;
  return {
    table: tableName.split('.').map(quote).join('.'),
    quote,
    placeholder: (index) => (dialect === 'postgres' ? `$${index + 1}` : '?'),
  };
}

/** Builds a query that returns a row if the table exists. `tableName` has been validated, so it needs no escaping. */
function findTable(dialect: PlainDialect, tableName: string, { table, quote }: Spelling): string {
  const { schema, name } = splitName(tableName);
  if (dialect === 'postgres') return `SELECT 1 AS found WHERE to_regclass('${table}') IS NOT NULL`;
  if (dialect === 'sqlite')
    return `SELECT 1 AS found FROM ${quote(schema ?? 'main')}.sqlite_master WHERE name = '${name}' COLLATE NOCASE`;
  return `SELECT 1 AS found FROM information_schema.tables WHERE ${isTableNamed(tableName)}`;
}

/** Returns the name of the index on `purge_at_ms`. It is the one that Prisma would choose, unless that is too long. */
function indexName(tableName: string): string {
  const name = `${tableName}_purge_at_ms_idx`;
  return name.length <= MAX_NAME_LENGTH ? name : `${digest(tableName)}_purge_at_ms_idx`;
}

function splitName(tableName: string): { schema: string | undefined; name: string } {
  const [name, schema] = tableName.split('.').reverse();
  return { schema, name };
}

function isMysql(dialect: PlainDialect): boolean {
  return dialect === 'mysql' || dialect === 'mariadb';
}
