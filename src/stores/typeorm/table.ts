import type { DataSource, EntitySchemaColumnOptions, Table } from 'typeorm';
import { DEFAULT_TABLE_NAME } from '../sql/options.js';
import type { Row } from '../sql/row.js';
import type { TypeOrm } from './library.js';

export const ENTITY_NAME = 'RateLimitEntity';
export const INDEX = { columns: ['purge_at_ms'] };

// The columns use only types that TypeORM supports on every engine. Oracle has no bigint or text, hence decimal for
// times and simple-array for `state`.
const UNIX_MS: EntitySchemaColumnOptions = {
  type: 'decimal',
  precision: 16,
  scale: 0,
  transformer: { to: (ms: unknown) => ms, from: Number },
};

export const COLUMNS: Record<keyof Row, EntitySchemaColumnOptions> = {
  store_key: { type: String, length: 34, primary: true },
  format_version: { type: Number },
  spent: { type: Number },
  until_ms: UNIX_MS,
  state: {
    type: 'simple-array',
    nullable: true,
    transformer: { to: (text: unknown) => text, from: (items: string[] | null) => items?.join() ?? null },
  },
  purge_at_ms: UNIX_MS,
};

/** Defines the same table that TypeORM would create for `RateLimitEntity`, named `tableName` if that is given. */
export function defineTable(typeorm: TypeOrm, dataSource: DataSource, tableName: string | undefined): Table {
  const { driver, options } = dataSource;
  const table = new typeorm.Table({
    name: tableName ?? (options.entityPrefix ?? '') + DEFAULT_TABLE_NAME,
    columns: Object.entries(COLUMNS).map(([name, { type, length, precision, scale, primary, nullable }]) => ({
      name,
      type: driver.normalizeType({ type }),
      length: length?.toString(),
      precision,
      scale,
      isPrimary: primary,
      isNullable: nullable,
    })),
    indices: [{ columnNames: INDEX.columns }],
  });
  // Use nvarchar(MAX) on SQL Server, which rejects the entity's ntext under UTF-8 collations. If the app has registered
  // the entity, keep ntext, or `synchronize` would change the column back.
  if (options.type === 'mssql' && !dataSource.hasMetadata(ENTITY_NAME))
    Object.assign(table.findColumnByName('state')!, { type: 'nvarchar', length: 'MAX' });
  return table;
}
