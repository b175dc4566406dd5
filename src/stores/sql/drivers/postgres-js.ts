import { wrongClient } from '../../wrong-client.js';
import type { SqlConnection, SqlDriver, SqlRow, SqlValue } from '../driver.js';
import { SUPPORTED_DRIVERS } from './supported.js';

/** What the store needs of the `sql` that `postgres()` gives. */
export interface PostgresJsSql {
  readonly options: { readonly transform: { readonly column: { readonly from?: unknown } } };
  reserve(): Promise<unknown>;
}

type Result = SqlRow[] & { readonly count: number | null; readonly state?: { readonly pid: number } };
type Query = Promise<Result> & { signal?(signal: AbortSignal): unknown };

interface Reserved {
  unsafe(text: string, values?: SqlValue[], options?: { prepare: boolean }): Query;
  release(): void;
}

/** Makes the server close the connection, because postgres.js has no way to close a single one. */
const HANG_UP = 'ROLLBACK; SELECT pg_terminate_backend(pg_backend_pid())';

/** Lets `SqlStore` reserve connections of postgres.js. */
export function postgresJsDriver(sql: PostgresJsSql): SqlDriver {
  if (typeof sql?.reserve !== 'function')
    throw wrongClient('sql', sql, 'postgresJsDriver()', `Pass what postgres() gave. ${SUPPORTED_DRIVERS}`);
  const renamesColumns = Boolean(sql.options.transform.column.from);
  return {
    dialect: 'postgres',
    connect: async () => lend((await sql.reserve()) as Reserved, renamesColumns),
  };
}

function lend(reserved: Reserved, renamesColumns: boolean): SqlConnection {
  const client: { processID?: number } = {};
  let latest: Query | undefined;
  let hangingUp: Promise<unknown> | undefined;
  const query = (text: string, values: SqlValue[] = [], name?: string): Query =>
    (latest = reserved.unsafe(text, values, { prepare: name !== undefined }));
  return {
    client,
    async select(text, values, name) {
      const rows = await query(text, values, name);
      client.processID = rows.state?.pid;
      return renamesColumns ? rows.map(inSnakeCase) : rows;
    },
    execute: async (text, values, name) => (await query(text, values, name)).count ?? 0,
    destroy() {
      // Abort the running query. From postgres.js 4, that also closes the connection if the server ignores the
      // cancellation.
      latest?.signal?.(AbortSignal.abort());
      hangingUp = reserved.unsafe(HANG_UP).catch(() => undefined);
    },
    async release() {
      await hangingUp;
      reserved.release();
    },
  };
}

/** Converts a row's column names back to snake case, undoing the app's `transform` to camel, Pascal or kebab case. */
function inSnakeCase(row: SqlRow): SqlRow {
  const restore = (name: string): string => name.replace(/-|\B(?=[A-Z])/g, '_').toLowerCase();
  return Object.fromEntries(Object.entries(row).map(([name, value]) => [restore(name), value]));
}
