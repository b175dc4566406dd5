import { StoreUnavailableError } from '../../core/errors.js';
import type { Backend, Locks, Reading, WriteResult, WriteTerms } from '../optimistic/backend.js';
import { ConflictError, LockTimeoutError, retryConflicts } from '../optimistic/conflicts.js';
import type { Connections } from './connections.js';
import {
  type Dialect,
  inKeyOrder,
  type Locking,
  type RowGroups,
  type RowIncrement,
  rowsToWrite,
} from './dialects/dialect.js';
import type { SessionSettings } from './engine.js';
import { readBudgets } from './read.js';
import { type BudgetRows, contentOf, rowCodec } from './row.js';
import type { Session, Spelling } from './session.js';

/** The lock wait of `findLocked`. It is long enough for a healthy server to lock a few free rows. */
const PROBE_WAIT_MS = 20;

/** The `Backend` of the optimistic loop for a SQL table that has been set up. */
export class Table implements Backend<BudgetRows> {
  readonly codec = rowCodec;
  readonly locks: Locks<BudgetRows> | undefined;
  /**
   * Set after a failed check or a call that hung. The table may be gone or locked, so the store then sets it up again.
   */
  hasFailed = false;

  constructor(
    private readonly connections: Connections,
    private readonly spelling: Spelling,
    readonly dialect: Dialect,
    private readonly durable: boolean,
  ) {
    const { locking } = dialect;
    this.locks = locking && {
      update: (keys, { lockWaitMs, contendedKey }, decide) =>
        this.runForChecks(keys, lockWaitMs, (session) =>
          session.transaction(async () => {
            const guesses = decide(await locking.lock(session, keys, contendedKey));
            await locking.write(session, rowsToWrite(inKeyOrder([guesses])));
            return [];
          }),
        ),
      findLocked: (keys) => retryConflicts(() => this.findLocked(locking, keys)),
    };
  }

  /**
   * Runs housekeeping `work` once on a borrowed connection, outside the query log. `keys` are the rows that it uses.
   */
  run<T>(work: (session: Session) => Promise<T>, keys: readonly string[] = []): Promise<T> {
    return this.borrow(work, keys, { isQuiet: true }).catch((error: unknown) => {
      // After a call that hung, have the table set up again, which waits for a lock only briefly. Otherwise each retry
      // would leave a query waiting in PostgreSQL for a locked table.
      if (error instanceof StoreUnavailableError) this.hasFailed = true;
      throw error;
    });
  }

  read(keys: readonly string[], lockWaitMs?: number): Promise<Reading<BudgetRows>> {
    const { selectRows, selectRowsToWrite = selectRows } = this.dialect;
    const work = (session: Session): Promise<Reading<BudgetRows>> =>
      readBudgets(session, lockWaitMs ? selectRowsToWrite : selectRows, keys);
    // A read of only the time runs as housekeeping, which keeps it out of the app's query log.
    return keys.length > 0 ? this.runForChecks(keys, lockWaitMs, work) : this.run(work);
  }

  writeIfUnchanged(groups: RowGroups, terms: WriteTerms): Promise<WriteResult<BudgetRows> | undefined> {
    const { writeIfUnchanged, prepare } = this.dialect;
    if (!writeIfUnchanged) return Promise.resolve(undefined);
    const keys = prepare ? groups.flat().map(({ key }) => key) : [];
    return this.runForChecks(keys, terms.lockWaitMs, (session) => {
      terms.assertAwaited();
      return writeIfUnchanged(session, groups, terms);
    });
  }

  increment(increments: readonly RowIncrement[], terms: WriteTerms): Promise<ReadonlyMap<string, number>> {
    const { increment } = this.dialect;
    const areCounts = increments.every(({ assumed, next }) => !assumed?.[0]?.state && !next[0].state);
    if (!increment || !areCounts) return Promise.resolve(new Map());
    return this.runForChecks([], terms.lockWaitMs, (session) => {
      terms.assertAwaited();
      return increment(session, increments, terms);
    });
  }

  private runForChecks<T>(
    keys: readonly string[],
    lockWaitMs: number | undefined,
    work: (session: Session) => Promise<T>,
  ): Promise<T> {
    return this.borrow(work, keys, { lockWaitMs, durable: this.durable }).catch((error: unknown) => {
      if (!(error instanceof ConflictError)) this.hasFailed = true;
      throw error;
    });
  }

  private borrow<T>(
    work: (session: Session) => Promise<T>,
    keys: readonly string[],
    settings?: Partial<SessionSettings>,
  ): Promise<T> {
    const { engine, prepare } = this.dialect;
    const prepared = prepare ? (session: Session) => prepare(session, keys).then(() => work(session)) : work;
    return this.connections.run(engine, this.spelling, prepared, settings);
  }

  private findLocked(locking: Locking, keys: readonly string[]): Promise<Map<string, string>> {
    return this.runForChecks(keys, PROBE_WAIT_MS, async (session) => {
      const locked = new Map<string, string>();
      if (!locking.selectUnlocked) return locked;
      const { found } = await readBudgets(session, this.dialect.selectRows, keys);
      const rawRows = await session.select(locking.selectUnlocked(session, keys));
      const unlocked = new Set(rawRows.map(({ store_key }) => store_key));
      const missing: string[] = [];
      for (const [key, [row]] of found) {
        if (!row) missing.push(key);
        else if (!unlocked.has(key)) locked.set(key, contentOf(row));
      }
      for (const key of await findBeingInserted(session, locking, missing)) locked.set(key, '');
      return locked;
    });
  }
}

/**
 * Returns those keys whose rows another transaction has inserted and not yet committed. No read shows such a row, so
 * this tries to lock the keys, and bisects them on a timeout.
 */
async function findBeingInserted(
  session: Session,
  locking: Locking,
  keys: readonly string[],
): Promise<string[]> {
  try {
    if (keys.length > 0) await session.transaction(() => locking.lock(session, keys));
    return [];
  } catch (error) {
    if (!(error instanceof LockTimeoutError)) throw error;
    if (keys.length === 1) return [...keys];
    const middle = keys.length >> 1;
    return [
      ...(await findBeingInserted(session, locking, keys.slice(0, middle))),
      ...(await findBeingInserted(session, locking, keys.slice(middle))),
    ];
  }
}
