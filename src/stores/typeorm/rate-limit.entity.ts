import { EntitySchema } from 'typeorm';
import { DEFAULT_TABLE_NAME } from '../sql/options.js';
import type { Row } from '../sql/row.js';
import { COLUMNS, ENTITY_NAME, INDEX } from './table.js';

/** The `rate_limits` table, for a `DataSource`'s `entities`. The store works with or without it. */
export const RateLimitEntity: EntitySchema<Row> = new EntitySchema<Row>({
  name: ENTITY_NAME,
  tableName: DEFAULT_TABLE_NAME,
  // Give each column an explicit name, so that the app's naming strategy cannot change it.
  columns: Object.fromEntries(Object.entries(COLUMNS).map(([name, column]) => [name, { ...column, name }])),
  indices: [INDEX],
});
