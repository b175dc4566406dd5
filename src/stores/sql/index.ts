export type { BaseSqlStore } from './base-sql-store.js';
export type { SqlConnection, SqlDriver, SqlQueries, SqlRow, SqlValue } from './driver.js';
export { type Mysql2Pool, mysql2Driver } from './drivers/mysql2.js';
export { pgDriver, type PgPool } from './drivers/pg.js';
export { postgresJsDriver, type PostgresJsSql } from './drivers/postgres-js.js';
export { type PrismaClientLike, prismaDriver } from './drivers/prisma.js';
export type { SqlStoreOptions } from './options.js';
export { createTableSql } from './schema.js';
export { SqlStore } from './sql.store.js';
