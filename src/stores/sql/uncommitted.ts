import { digest } from '../../core/digest.js';
import { type Dialect, LostRaceError } from './dialects/dialect.js';
import { readRows } from './read.js';
import type { Row, Rows } from './row.js';
import type { Session } from './session.js';

/** What was written to one budget inside the app's transactions. */
interface Writes {
  /** The latest version of each of its rows. */
  readonly rows: Map<string, Row>;
  /** Fingerprints of its first row's earlier versions. Finding one of those stored means a rollback. */
  readonly replaced: Set<string>;
}

/**
 * On a connection shared with the app, a write joins any transaction that is open, and the app's rollback
 * would hand back the budget. So such writes are remembered until it is over, and made again if undone.
 */
export function outlivingRollbacks(dialect: Dialect): Dialect {
  const uncommitted = new Map<string, Writes>();
  const isUndone = (key: string, stored: Rows): boolean =>
    uncommitted.get(key)?.replaced.has(fingerprint(stored.get(key))) ?? false;

  async function restore(session: Session, keys: readonly string[]): Promise<void> {
    if (keys.length === 0) return;
    const { rows: stored } = await readRows(session, dialect, keys);
    const undone = keys.filter((key) => isUndone(key, stored));
    const rows = undone.flatMap((key) => [...uncommitted.get(key)!.rows.values()]);
    if (rows.length > 0) await dialect.write(session, rows, stored, keys);
  }

  function remember(key: string, written: readonly Row[], seen: Rows): void {
    const writes = uncommitted.get(key) ?? { rows: new Map(), replaced: new Set() };
    for (const row of written) writes.rows.set(row.store_key, row);
    writes.replaced.add(fingerprint(seen.get(key))).delete(fingerprint(writes.rows.get(key)));
    uncommitted.set(key, writes);
  }

  async function settle(session: Session): Promise<void> {
    const keys = [...uncommitted.keys()];
    await restore(session, keys);
    if (!session.runner.isTransactionActive) for (const key of keys) uncommitted.delete(key);
  }

  return {
    ...dialect,
    settle,

    async lock(session, keys) {
      await dialect.lock(session, keys);
      if (!session.runner.isTransactionActive) return settle(session);
      return restore(
        session,
        keys.filter((key) => uncommitted.has(key)),
      );
    },

    async write(session, rows, seen, keys) {
      if (keys.some((key) => isUndone(key, seen))) throw new LostRaceError();
      const wasOpen = session.runner.isTransactionActive;
      await dialect.write(session, rows, seen, keys);
      if (!wasOpen && !session.runner.isTransactionActive) {
        for (const { store_key } of rows) uncommitted.delete(store_key);
        return;
      }
      for (const key of keys) {
        const written = rows.filter(({ store_key }) => store_key.startsWith(key));
        if (written.length > 0) remember(key, written, seen);
      }
    },
  };
}

function fingerprint(row: Row | undefined): string {
  return row ? digest(String([row.format_version, row.spent, row.until_ms, row.state])) : 'missing';
}
