import { type Dialect, fetchClause } from './dialect.js';
import { rowByRow } from './generic.js';

/** Deadlock victim, duplicate in a unique index, duplicate primary key. */
const CONFLICTS: unknown[] = [1205, 2601, 2627];

/** SQL Server 2016 and later. */
export const mssql: Dialect = rowByRow(
  {
    nowMs: "DATEDIFF_BIG(millisecond, CAST('19700101' AS datetime2), SYSUTCDATETIME())",
    firstRows: fetchClause,
    isConflict: ({ number }) => CONFLICTS.includes(number),
  },
  (session, condition) =>
    `SELECT ${session.quote('store_key')} FROM ${session.table} WITH (UPDLOCK, ROWLOCK) WHERE ${condition}`,
);
