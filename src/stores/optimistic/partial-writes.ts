import type { StoreCommand, StoreResult } from '../../core/store.js';
import type { Job } from './decide.js';

/** How to make a job all or nothing, after a write that may have stored only some of its budgets. */
export interface Repair {
  /** Whether the job counts as applied once `command` has run. If not, the job can be tried again. */
  readonly isApplied: boolean;
  readonly command?: StoreCommand;
}

/**
 * Plans the repair of a job whose budgets were only partly written. A `consume` or `spend` is refunded, because another
 * process may since have used the room in the other budgets. Any other command is repeated on the rest.
 */
export function repairOf(
  { command, budgets }: Job,
  answer: StoreResult | Error,
  unwrittenKeys: ReadonlySet<string>,
): Repair {
  const { kind, charges, nowMs } = command;
  const isUnwritten = (index: number): boolean => unwrittenKeys.has(budgets[index].key);
  const unwritten = charges.filter((_, index) => isUnwritten(index));
  if (unwritten.length === 0 || !('outcomes' in answer)) return { isApplied: true };
  if (unwritten.length === charges.length || kind === 'peek') return { isApplied: false };
  if (kind !== 'consume' && kind !== 'spend')
    return { isApplied: true, command: { kind, charges: unwritten, nowMs, abandoned: false } };

  const refunds = charges
    .map((charge, index) => ({ ...charge, lapsesAtMs: answer.outcomes[index].lapsesAtMs }))
    .filter(({ lapsesAtMs }, index) => lapsesAtMs > 0 && !isUnwritten(index));
  if (refunds.length === 0) return { isApplied: false };
  return { isApplied: false, command: { kind: 'refund', charges: refunds, nowMs, abandoned: false } };
}
