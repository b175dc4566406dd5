import { type DataSource, EntitySchema, type EntitySchemaColumnOptions, Table } from 'typeorm';
import { DEFAULT_TABLE_NAME } from '../sql/options.js';
import type { Row } from '../sql/row.js';

const INDEX = { columns: ['purge_at_ms'] };

// These types are the ones that TypeORM knows on every engine: Oracle has no bigint, and no text.
const UNIX_MS: EntitySchemaColumnOptions = {
  type: 'decimal',
  precision: 16,
  scale: 0,
  transformer: { to: (ms: unknown) => ms, from: Number },
};

const COLUMNS: Record<keyof Row, EntitySchemaColumnOptions> = {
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

/** The `rate_limits` table, for a `DataSource`'s `entities`. The store works with or without it. */
export const RateLimitEntity: EntitySchema<Row> = new EntitySchema<Row>({
  name: 'RateLimitEntity',
  tableName: DEFAULT_TABLE_NAME,
  // A column that is named outright keeps its name under any naming strategy.
  columns: Object.fromEntries(Object.entries(COLUMNS).map(([name, column]) => [name, { ...column, name }])),
  indices: [INDEX],
});

/** The table that TypeORM would make of the entity, under `tableName` if that is given. */
export function defineTable(dataSource: DataSource, tableName: string | undefined): Table {
  const { driver, options } = dataSource;
  const table = new Table({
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
  // SQL Server refuses the entity's ntext under UTF-8 collations. But synchronize would undo another type.
  if (options.type === 'mssql' && !dataSource.hasMetadata(RateLimitEntity))
    Object.assign(table.findColumnByName('state')!, { type: 'nvarchar', length: 'MAX' });
  return table;
}
