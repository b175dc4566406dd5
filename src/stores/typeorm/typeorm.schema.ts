import type { DataSource, QueryRunner, Table } from 'typeorm';
import type { Schema } from '../sql/schema.js';
import type { Session } from '../sql/session.js';
import type { TypeOrm } from './library.js';
import { defineTable } from './table.js';
import type { TypeOrmConnection } from './typeorm.driver.js';

/** The number of Oracle's error ORA-00942, "table or view does not exist". */
const NO_SUCH_TABLE = 942;

/**
 * Creates a `Schema` that names, finds and creates the table through TypeORM, to match the entity and the migration.
 */
export function typeOrmSchema(
  typeorm: TypeOrm,
  dataSource: DataSource,
  tableName: string | undefined,
): Schema {
  const { driver } = dataSource;
  const table = defineTable(typeorm, dataSource, tableName);
  return {
    name: table.name,
    table: quotedPath(dataSource, table),
    quote: (name) => driver.escape(name),
    placeholder: (index) => driver.createParameter(`p${index}`, index),
    migrationAdvice: "Run the CreateRateLimitsTable migration from 'nestjs-rate-limits/typeorm'",

    async exists(session) {
      if (await session.wait(runnerOf(session).hasTable(table))) return true;
      // On Oracle, also try to read the table, because TypeORM's `hasTable` sees only tables that the user owns.
      return dataSource.options.type === 'oracle' && isReadable(session);
    },

    async create(session) {
      await session.flush();
      await session.wait(runnerOf(session).createTable(table));
    },
  };
}

function runnerOf({ connection }: Session): QueryRunner {
  return (connection as TypeOrmConnection).runner;
}

function quotedPath({ driver }: DataSource, table: Table): string {
  const { tableName, schema, database } = driver.parseTableName(table);
  let rest = driver.buildTableName(tableName, schema, database);
  const path: string[] = [];
  while (rest) {
    // Split off the next name. Try the known database and schema first, because a name may itself contain dots.
    const name = [database, schema].find((name) => name && rest.startsWith(`${name}.`)) ?? rest.split('.')[0];
    // Leave an empty name unquoted. SQL Server writes the default schema that way, as in database..table.
    path.push(name && driver.escape(name));
    rest = rest.slice(name.length + 1);
  }
  return path.join('.');
}

async function isReadable(session: Session): Promise<boolean> {
  try {
    await session.select(`SELECT 1 FROM ${session.table} WHERE 1 = 0`);
    return true;
  } catch (error) {
    if (Object(error).errorNum === NO_SUCH_TABLE) return false;
    throw error;
  }
}
