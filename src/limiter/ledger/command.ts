import type { CommandKind, StoreCommand, StoreResult } from '../../core/store.js';
import type { MemoryStore } from '../../stores/memory/memory-store.js';
import type { LimitCharge } from '../charges/charge.js';
import { catchUpWith } from '../charges/schedule.js';

/** A command whose charges remember their limits. */
export interface LimitCommand extends StoreCommand {
  readonly charges: readonly LimitCharge[];
}

export function commandOf(
  kind: CommandKind,
  charges: readonly LimitCharge[],
  clock: (() => number) | undefined,
): LimitCommand {
  return { kind, charges, nowMs: clock?.(), abandoned: false };
}

/** Here the time is known beforehand, so the command is never off the calendar. */
export function executeInMemory(
  memory: MemoryStore,
  kind: CommandKind,
  charges: readonly LimitCharge[],
  nowMs: number,
): StoreResult {
  catchUpWith(nowMs, charges);
  return kind === 'consume' && charges.length === 1
    ? memory.consume(charges[0], nowMs)
    : memory.execute({ kind, charges, nowMs, abandoned: false });
}

/** Whether the command has to be sent again. Only one that answers with outcomes looks at periods. */
export function isOffCalendar({ charges }: LimitCommand, { nowMs, outcomes }: StoreResult): boolean {
  return outcomes.length > 0 && catchUpWith(nowMs, charges);
}
