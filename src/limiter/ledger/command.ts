import type { CommandKind, StoreCommand, StoreResult } from '../../core/store.js';
import type { MemoryStore } from '../../stores/memory/memory-store.js';
import type { LimitCharge } from '../charges/charge.js';
import { catchUpWith } from '../charges/schedule.js';

/** A `StoreCommand` whose charges are `LimitCharge`s, so that each has its policy. */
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

/**
 * Runs a command on a memory store. It first moves any calendar periods to contain `nowMs`, so the command
 * never has to be repeated.
 */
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

/**
 * Returns true if the store's time was outside the charges' calendar periods, so that the command did nothing
 * and must be sent again. It also corrects those periods. Commands with no outcomes do not depend on periods.
 */
export function isOffCalendar({ charges }: LimitCommand, { nowMs, outcomes }: StoreResult): boolean {
  return outcomes.length > 0 && catchUpWith(nowMs, charges);
}
