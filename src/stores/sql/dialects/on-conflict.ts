// The `ON CONFLICT` upsert, which PostgreSQL and SQLite write in the same way.
import { COLUMNS, VALUE_COLUMNS } from '../row.js';
import type { Dialect } from './dialect.js';

/** The assignments after `DO UPDATE SET` that overwrite the existing row with the new one. */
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
