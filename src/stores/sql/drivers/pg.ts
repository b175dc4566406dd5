import { ConflictError } from '../../optimistic/conflicts.js';
import { wrongClient } from '../../wrong-client.js';
import type { SqlConnection, SqlDriver, SqlRow, SqlValue } from '../driver.js';
import { SUPPORTED_DRIVERS } from './supported.js';

/** What the store needs of a `Pool` from `pg`. */
export interface PgPool {
  readonly totalCount: number;
  connect(): Promise<unknown>;
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

interface PgClient extends Pick<PgPool, 'on' | 'off'> {
  query(statement: { text: string; values?: SqlValue[]; name?: string }): Promise<PgResult>;
  release(shouldClose: boolean): void;
  end(): Promise<void>;
}

interface PgResult {
  readonly rows: SqlRow[];
  readonly rowCount?: number | null;
}

const ignore = (): void => undefined;

/** Lets `SqlStore` borrow connections from a `Pool` of `pg`. */
export function pgDriver(pool: PgPool): SqlDriver {
  if (typeof pool?.totalCount !== 'number')
    throw wrongClient('pool', pool, 'pgDriver()', `Pass a Pool, not one connection. ${SUPPORTED_DRIVERS}`);
  // Add exactly one error listener to the pool. Without any, losing an idle connection would end the process.
  pool.off('error', ignore);
  pool.on('error', ignore);
  return { dialect: 'postgres', connect: async () => lend((await pool.connect()) as PgClient) };
}

function lend(client: PgClient): SqlConnection {
  let isLost = false;
  let isSuspect = false;
  const onLoss = (): void => void (isLost = true);
  client.on('error', onLoss);

  async function query(text: string, values?: SqlValue[], name?: string): Promise<PgResult> {
    if (isLost) throw new ConflictError('the connection was lost before the statement was sent');
    try {
      return await client.query({ text, values, name });
    } catch (error) {
      // An error with no `severity` is the client's own, such as `query_timeout`. The statement may still be running,
      // so the connection is closed on release.
      isSuspect ||= !Object(error).severity;
      throw error;
    }
  }

  return {
    client,
    select: async (text, values, name) => (await query(text, values, name)).rows,
    execute: async (text, values, name) => (await query(text, values, name)).rowCount ?? 0,
    destroy: () => void client.end(),
    release() {
      client.off('error', onLoss);
      client.release(isSuspect);
    },
  };
}
