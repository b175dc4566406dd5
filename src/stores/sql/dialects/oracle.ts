import { errorKinds, fetchClause } from '../engine.js';
import type { Dialect } from './dialect.js';
import { lockBySelect, rowByRow } from './generic.js';

const UTC = 'SYS_EXTRACT_UTC(SYSTIMESTAMP)';
/** ORA-00001, a duplicate, and ORA-00060, a deadlock. Each undoes only its statement, so a rollback follows. */
const CONFLICTS = [1, 60];

/** Oracle 12c and later. */
export const oracle: Dialect = rowByRow(
  {
    // Whole days, and then the seconds since midnight followed by three digits of their fraction.
    nowMs: `(TRUNC(${UTC}) - DATE '1970-01-01') * 86400000 + TO_NUMBER(TO_CHAR(${UTC}, 'SSSSSFF3'))`,
    firstRows: fetchClause,
    kindOf: errorKinds('errorNum', { conflict: CONFLICTS }),
  },
  lockBySelect({ clause: ' FOR UPDATE' }),
);
