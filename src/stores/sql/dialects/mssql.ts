import { errorKinds, fetchClause } from '../engine.js';
import type { Dialect } from './dialect.js';
import { lockBySelect, rowByRow } from './generic.js';

/**
 * A row moved under READ UNCOMMITTED, deadlock victim, duplicate in a unique index, duplicate primary key, and
 * update conflict under SNAPSHOT.
 */
const CONFLICTS = [601, 1205, 2601, 2627, 3960];

/** SQL Server 2016 and later. */
export const mssql: Dialect = rowByRow(
  {
    nowMs: "DATEDIFF_BIG(millisecond, CAST('19700101' AS datetime2), SYSUTCDATETIME())",
    firstRows: fetchClause,
    kindOf: errorKinds('number', { conflict: CONFLICTS }),
  },
  lockBySelect({ hint: ' WITH (UPDLOCK, ROWLOCK)' }),
);
