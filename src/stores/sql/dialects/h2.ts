import type { EventEmitter } from 'node:events';
import { errorKinds, fetchClause } from '../engine.js';
import type { Dialect } from './dialect.js';
import { lockBySelect, rowByRow } from './generic.js';

/** H2's errors to retry: duplicate key, deadlock, lock timeout and concurrent update. */
const CONFLICTS = ['23505', '40001', 'HYT00', '90131'];

interface PgClient {
  readonly connection: { readonly stream: EventEmitter; flush(): void };
}

/**
 * Sends a Flush message whenever H2 sends data, until the returned function is called. H2 writes a reply in pieces, and
 * TCP delays the second by 40 ms unless the first is acknowledged. Flush asks for nothing, but does acknowledge.
 */
function acknowledgePromptly({ connection }: PgClient): () => void {
  const acknowledge = (): void => connection.flush();
  connection.stream.on('data', acknowledge);
  return () => void connection.stream.off('data', acknowledge);
}

/** The dialect for H2, reached through its PostgreSQL wire server and the `pg` client. */
export const h2: Dialect = rowByRow(
  {
    nowMs: 'CAST(FLOOR(EXTRACT(EPOCH FROM CURRENT_TIMESTAMP) * 1000) AS BIGINT)',
    firstRows: fetchClause,
    // `BEGIN` names no isolation level. READ COMMITTED is H2's default, and it can set a level only for a whole
    // session.
    transaction: { begin: ['BEGIN'], commit: 'COMMIT', rollback: 'ROLLBACK' },
    borrow: acknowledgePromptly,
    kindOf: errorKinds('code', { conflict: CONFLICTS }),
  },
  lockBySelect({ clause: ' FOR UPDATE' }),
);
