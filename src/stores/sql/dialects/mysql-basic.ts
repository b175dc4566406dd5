import { errorKinds } from '../engine.js';
import type { Dialect } from './dialect.js';
import { lockBySelect, rowByRow } from './generic.js';
import { mysql } from './mysql.js';

const { engine } = mysql;
/** A duplicate key, and TiDB's kinds of write conflict. */
const kindOf = errorKinds('errno', { conflict: [1062, 8002, 8022, 9007] });

/**
 * For servers that speak MySQL's protocol but cannot be trusted with its quick statements. TiDB takes no lock for
 * `FOR UPDATE SKIP LOCKED`, and MySQL 5.7.20 crashes on the conditional upsert. This needs only `FOR UPDATE`.
 */
export const basicMysql: Dialect = rowByRow(
  {
    ...engine,
    transaction: {
      ...engine.transaction!,
      // Only TiDB reads the comment. In its optimistic mode, `FOR UPDATE` would not wait for other writers.
      begin: ['SET TRANSACTION ISOLATION LEVEL READ COMMITTED', 'BEGIN /*T! PESSIMISTIC */'],
    },
    kindOf: (error) => kindOf(error) ?? engine.kindOf(error),
  },
  lockBySelect({ clause: ' FOR UPDATE' }),
);
