import { errorKinds, fetchClause } from '../engine.js';
import type { Dialect } from './dialect.js';
import { lockBySelect, rowByRow } from './generic.js';

const UTC = 'SYS_EXTRACT_UTC(SYSTIMESTAMP)';
/** The errors to retry: ORA-00001 (duplicate key) and ORA-00060 (deadlock). The store rolls back after either. */
const CONFLICTS = [1, 60];

/** The dialect for Oracle 12c and later. */
export const oracle: Dialect = rowByRow(
  {
    // Unix ms, as the whole days since 1970 plus the milliseconds since midnight, which the format SSSSSFF3 gives.
    nowMs: `(TRUNC(${UTC}) - DATE '1970-01-01') * 86400000 + TO_NUMBER(TO_CHAR(${UTC}, 'SSSSSFF3'))`,
    firstRows: fetchClause,
    kindOf: errorKinds('errorNum', { conflict: CONFLICTS }),
  },
  lockBySelect({ clause: ' FOR UPDATE' }),
);
