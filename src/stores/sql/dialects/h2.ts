import type { EventEmitter } from 'node:events';
import { errorKinds, fetchClause } from '../engine.js';
import type { Dialect } from './dialect.js';
import { lockBySelect, rowByRow } from './generic.js';

/** Duplicate key, deadlock, lock timeout, concurrent update. */
const CONFLICTS = ['23505', '40001', 'HYT00', '90131'];

interface PgClient {
  readonly connection: { readonly stream: EventEmitter; flush(): void };
}

/**
 * H2 writes each reply in pieces, and TCP holds the second until the first is acknowledged: 40 ms a
 * statement. Answering with the protocol's Flush message, which asks for nothing, acknowledges it at once.
 */
function acknowledgePromptly({ connection }: PgClient): () => void {
  const acknowledge = (): void => connection.flush();
  connection.stream.on('data', acknowledge);
  return () => void connection.stream.off('data', acknowledge);
}

/** H2, through its PostgreSQL wire server and the `pg` client. */
export const h2: Dialect = rowByRow(
  {
    nowMs: 'CAST(FLOOR(EXTRACT(EPOCH FROM CURRENT_TIMESTAMP) * 1000) AS BIGINT)',
    firstRows: fetchClause,
    // READ COMMITTED is the default, and H2 can only set a level for the whole session.
    transaction: { begin: ['BEGIN'], commit: 'COMMIT', rollback: 'ROLLBACK' },
    borrow: acknowledgePromptly,
    kindOf: errorKinds('code', { conflict: CONFLICTS }),
  },
  lockBySelect({ clause: ' FOR UPDATE' }),
);
