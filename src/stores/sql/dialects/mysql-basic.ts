import { errorKinds } from '../engine.js';
import type { Dialect } from './dialect.js';
import { lockBySelect, rowByRow } from './generic.js';
import { mysql } from './mysql.js';

const { engine } = mysql;
/** Treats a duplicate key (1062) and TiDB's write conflicts as errors to retry. */
const kindOf = errorKinds('errno', { conflict: [1062, 8002, 8022, 9007] });

/**
 * The dialect for TiDB and MySQL 5, which needs only `FOR UPDATE`. They cannot use the faster MySQL statements: TiDB
 * takes no lock for `FOR UPDATE SKIP LOCKED`, and MySQL 5.7.20 crashes on the conditional upsert.
 */
export const basicMysql: Dialect = rowByRow(
  {
    ...engine,
    transaction: {
      ...engine.transaction!,
      // The SQL comment puts TiDB in pessimistic mode, without which `FOR UPDATE` would not wait for other writers.
      begin: ['SET TRANSACTION ISOLATION LEVEL READ COMMITTED', 'BEGIN /*T! PESSIMISTIC */'],
    },
    kindOf: (error) => kindOf(error) ?? engine.kindOf(error),
  },
  lockBySelect({ clause: ' FOR UPDATE' }),
);
