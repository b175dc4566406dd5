// PostgreSQL and SQLite spell an upsert alike.
import { COLUMNS, VALUE_COLUMNS } from '../row.js';
import type { Dialect } from './dialect.js';

/** What follows `DO UPDATE SET`, to overwrite the row that is there. */
export const TAKE_EXCLUDED = VALUE_COLUMNS.map((column) => `${column} = excluded.${column}`).join();

export const putOnConflict: Dialect['put'] = async (session, row) => {
  await session.transaction(() =>
    session.execute(
      (bind) =>
        `INSERT INTO ${session.table} (${COLUMNS})
         VALUES (${COLUMNS.map((column) => (typeof row[column] === 'number' ? row[column] : bind(row[column])))})
         ON CONFLICT (store_key) DO UPDATE SET ${TAKE_EXCLUDED}`,
    ),
  );
};
