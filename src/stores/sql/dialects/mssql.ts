import { errorKinds, fetchClause } from '../engine.js';
import type { Dialect } from './dialect.js';
import { lockBySelect, rowByRow } from './generic.js';

/**
 * SQL Server's errors to retry: a row moved under READ UNCOMMITTED, a deadlock, a duplicate in a unique index, a
 * duplicate primary key, and an update conflict under SNAPSHOT.
 */
const CONFLICTS = [601, 1205, 2601, 2627, 3960];

/** The dialect for SQL Server 2016 and later. */
export const mssql: Dialect = rowByRow(
  {
    nowMs: "DATEDIFF_BIG(millisecond, CAST('19700101' AS datetime2), SYSUTCDATETIME())",
    firstRows: fetchClause,
    kindOf: errorKinds('number', { conflict: CONFLICTS }),
  },
  lockBySelect({ hint: ' WITH (UPDLOCK, ROWLOCK)' }),
);
