import { type DataSource, EntitySchema, type EntitySchemaColumnOptions, Table } from 'typeorm';
import type { Row } from './row.js';

const TABLE_NAME = 'rate_limits';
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
  tableName: TABLE_NAME,
  // A column that is named outright keeps its name under any naming strategy.
  columns: Object.fromEntries(Object.entries(COLUMNS).map(([name, column]) => [name, { ...column, name }])),
  indices: [INDEX],
});

/** The table that TypeORM would make of the entity, under `tableName` if that is given. */
export function defineTable({ driver, options }: DataSource, tableName: string | undefined): Table {
  return new Table({
    name: tableName ?? (options.entityPrefix ?? '') + TABLE_NAME,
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
}
