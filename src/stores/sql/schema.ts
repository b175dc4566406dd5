import { digest } from '../../core/digest.js';
import { parseOption } from '../../core/options.js';
import { isTableNamed } from './dialects/mysql-terms.js';
import type { SqlDriver } from './driver.js';
import { checkDialect } from './drivers/supported.js';
import { DEFAULT_TABLE_NAME, SQL_OPTION_PARSERS } from './options.js';
import { COLUMNS, type Row } from './row.js';
import type { Session, Spelling } from './session.js';

/** How the table is named, found and made. */
export interface Schema extends Spelling {
  /** The table's name, for messages. */
  readonly name: string;
  /** How the user can make the table, as a sentence with no full stop. */
  readonly migrationAdvice: string;
  exists(session: Session): Promise<boolean>;
  /** The full name of a table that is called the same, in a schema that the connection does not search. */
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

/** The statements that make the rate limit table and its index, for a migration. They keep a table that is there. */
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

/** The table of a store that has only a driver, and no ORM to ask. */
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
      // An ORM's migrations can have a schema that its raw queries do not use, as with Prisma's adapter.
      if (dialect !== 'postgres' || !migrationAdvice || splitName(tableName).schema) return undefined;
      const [other] = await session.select(
        `SELECT schemaname::text FROM pg_tables WHERE tablename = '${tableName}' ORDER BY 1`,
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

/** A query that gives a row if the table exists. A checked `tableName` has nothing that needs escaping. */
function findTable(dialect: PlainDialect, tableName: string, { table, quote }: Spelling): string {
  const { schema, name } = splitName(tableName);
  if (dialect === 'postgres') return `SELECT 1 AS found WHERE to_regclass('${table}') IS NOT NULL`;
  if (dialect === 'sqlite')
    return `SELECT 1 AS found FROM ${quote(schema ?? 'main')}.sqlite_master WHERE name = '${name}' COLLATE NOCASE`;
  return `SELECT 1 AS found FROM information_schema.tables WHERE ${isTableNamed(tableName)}`;
}

/** The name that Prisma gives such an index, unless that is too long. */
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
