// On SQLite the app and the store may have one connection between them. A check made while the app has a
// transaction open is then written inside that transaction. If the app rolls back, the charge is undone with
// it: a handler that always fails, such as a login with a wrong password, would never be limited.
//
// So the store keeps a copy of what it wrote inside the app's transactions. Nothing tells it of a rollback,
// but it can see one: the table holds a version of the budget that the store had already replaced. It then
// writes its copy again. Any other version is another process's later write, and is left alone.
import { digest } from '../../../core/digest.js';
import { ConflictError } from '../../optimistic/conflicts.js';
import { readBudgets } from '../read.js';
import { type BudgetRows, contentOf } from '../row.js';
import type { Session } from '../session.js';
import { type Dialect, noneWritten, type RowGuess } from './dialect.js';
import { sqlite, writeAllOrNone } from './sqlite.js';

/** A copy of what the store wrote to one budget or record while the app had a transaction open. */
interface Copy {
  /** The rows that the store wrote last. */
  readonly rows: BudgetRows;
  /** Fingerprints of the earlier versions. Finding one of them in the table means that the app rolled back. */
  readonly replaced: Set<string>;
}

/** Creates a SQLite dialect that writes the store's changes again if a rollback by the app undoes them. */
export function sqliteOutlivingRollbacks(): Dialect {
  const copies = new Map<string, Copy>();
  const wasRolledBack = ({ key, assumed }: Omit<RowGuess, 'next'>): boolean =>
    copies.get(key)?.replaced.has(fingerprint(assumed)) ?? false;

  /** Writes again those of these budgets whose last write was rolled back. */
  async function restore(session: Session, keys: readonly string[]): Promise<void> {
    if (keys.length === 0) return;
    const { found } = await readBudgets(session, sqlite.selectRows, keys);
    const undone = [...found].map(([key, assumed]) => ({ key, assumed, next: copies.get(key)?.rows }));
    const guesses = undone.filter(wasRolledBack);
    if (guesses.length > 0 && !(await writeAllOrNone(session, guesses)))
      throw new ConflictError("the app's transactions kept undoing the same budgets");
  }

  /** After a successful write, keeps a copy of its rows if an open transaction of the app's may still undo it. */
  function keepCopies(guesses: readonly RowGuess[], mayBeUndone: boolean): void {
    for (const { key, assumed, next } of guesses) {
      if (!next) continue;
      const replaced = copies.get(key)?.replaced ?? new Set();
      copies.delete(key);
      if (!mayBeUndone) continue;
      // Remove the new version from `replaced`. A refund can return to an earlier version, which is then no sign of a
      // rollback.
      replaced.add(fingerprint(assumed)).delete(fingerprint(next));
      copies.set(key, { rows: next, replaced });
    }
  }

  return {
    ...sqlite,

    async prepare(session, keys) {
      if (session.isInAppTransaction) {
        // Take the write lock first, with a DELETE of nothing. In SQLite, a transaction that reads before it writes
        // fails instead of waiting for another process's lock, and our read must not cause that in the app's
        // transaction.
        await session.execute(`DELETE FROM ${session.table} WHERE 0`);
        return restore(
          session,
          keys.filter((key) => copies.has(key)),
        );
      }
      // No transaction is open, so whatever is restored now is committed. The copies can then be dropped.
      const restored = [...copies];
      await restore(session, [...copies.keys()]);
      if (session.isInAppTransaction) return;
      for (const [key, copy] of restored) if (copies.get(key) === copy) copies.delete(key);
    },

    async writeIfUnchanged(session, groups, terms) {
      // If a guess assumed a version that a rollback brought back, write nothing. The retry restores the lost write
      // first.
      if (groups.flat().some(wasRolledBack)) {
        const keys = groups.flat().map(({ key }) => key);
        return noneWritten(groups, await readBudgets(session, sqlite.selectRows, keys));
      }
      const wasInTransaction = session.isInAppTransaction;
      const result = await sqlite.writeIfUnchanged!(session, groups, terms);
      if (result!.missed.size === 0)
        keepCopies(groups.flat(), wasInTransaction || session.isInAppTransaction);
      return result;
    },

    async put(session, row) {
      const key = row.store_key;
      const { found } = await readBudgets(session, sqlite.selectRows, [key]);
      const wasInTransaction = session.isInAppTransaction;
      await sqlite.put(session, row);
      keepCopies(
        [{ key, assumed: found.get(key), next: [row] }],
        wasInTransaction || session.isInAppTransaction,
      );
    },
  };
}

function fingerprint(rows: BudgetRows | undefined): string {
  return rows?.length ? digest(contentOf(rows[0])) : 'missing';
}
