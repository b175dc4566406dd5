import { budgetDigest } from '../../core/digest.js';
import { type BudgetState, emptyState } from '../../core/state.js';
import type { StoreCommand, StoreResult } from '../../core/store.js';
import { applyCommand } from '../../strategies/apply-command.js';
import { abandonedError } from '../batcher.js';
import type { Dialect } from './dialects/dialect.js';
import { readRows } from './read.js';
import { emptyRow, fromRows, isSameRow, type Row, type Rows, toRows } from './row.js';
import type { Session } from './session.js';

/** An answer for each command, and the server's time if it was read. */
export interface BatchResult {
  readonly answers: (StoreResult | Error)[];
  readonly serverMs?: number;
}

/** One transaction: lock the rows in key order, apply the commands in arrival order, write what changed. */
export async function runBatch(
  session: Session,
  dialect: Dialect,
  commands: readonly StoreCommand[],
): Promise<BatchResult> {
  const keysByCommand = commands.map(({ abandoned, charges }) =>
    abandoned ? [] : charges.map(budgetDigest),
  );
  const keys = [...new Set(keysByCommand.flat())].sort();
  if (keys.length === 0) return { answers: commands.map(abandonedError) };

  const decide = async (): Promise<BatchResult> => {
    const { rows, serverMs } = await readRows(session, dialect, keys);
    const budgets = new Budgets(rows);
    const answers = commands.map((command, index) =>
      command.abandoned
        ? abandonedError()
        : budgets.apply(command, keysByCommand[index], command.nowMs ?? serverMs),
    );
    const changed = budgets.changedRows(keys);
    if (changed.length > 0) await dialect.write(session, changed, rows, keys);
    return { answers, serverMs };
  };

  // Peeks need no lock, except inside the app's own transaction on SQLite: see that dialect's `lock`.
  if (!dialect.engine.sharesConnection && commands.every(({ kind }) => kind === 'peek')) return decide();
  return session.transaction(async () => {
    await dialect.lock(session, keys);
    return decide();
  });
}

/** The budgets of one batch, each parsed once however many commands it gets. */
class Budgets {
  private readonly states = new Map<string, BudgetState>();
  private readonly touched = new Set<string>();

  constructor(private readonly rows: Rows) {}

  apply(command: StoreCommand, keys: readonly string[], nowMs: number): StoreResult | Error {
    let states: BudgetState[];
    try {
      states = keys.map((key) => this.load(key, command, nowMs));
    } catch (unreadable) {
      return unreadable as Error;
    }
    if (command.kind !== 'peek') for (const key of keys) this.touched.add(key);
    return applyCommand(command, states, nowMs);
  }

  changedRows(keys: readonly string[]): Row[] {
    const changed: Row[] = [];
    for (const key of keys) {
      const state = this.states.get(key);
      if (!state || !this.touched.has(key)) continue;
      for (const row of toRows(key, state)) {
        if (!isSameRow(row, this.rows.get(row.store_key) ?? emptyRow(key))) changed.push(row);
      }
    }
    return changed;
  }

  private load(key: string, { kind }: StoreCommand, nowMs: number): BudgetState {
    let state = this.states.get(key);
    // A reset needs nothing of what was stored, so it is the way to clear an unreadable row.
    if (!state)
      this.states.set(key, (state = kind === 'reset' ? emptyState() : fromRows(key, this.rows, nowMs)));
    return state;
  }
}
