import { type Dialect, fetchClause } from './dialect.js';
import { rowByRow, selectForUpdate } from './generic.js';
import { postgres } from './postgres.js';

/** Duplicate key, deadlock, lock timeout, concurrent update. */
const CONFLICTS: unknown[] = ['23505', '40001', 'HYT00', '90131'];

/** H2, through its PostgreSQL wire server and TypeORM's `postgres` driver. */
export const h2: Dialect = rowByRow(
  {
    nowMs: 'CAST(FLOOR(EXTRACT(EPOCH FROM CURRENT_TIMESTAMP) * 1000) AS BIGINT)',
    firstRows: fetchClause,
    // READ COMMITTED is the default, and H2 can only set a level for the whole session.
    begin: () => ['BEGIN'],
    // Its reply to a statement with parameters comes in pieces, which TCP holds up for 40 ms.
    prefersLiterals: true,
    sever: postgres.engine.sever,
    isConflict: ({ code }) => CONFLICTS.includes(code),
  },
  selectForUpdate,
);
