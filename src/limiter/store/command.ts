import type { CommandKind, StoreCommand, StoreResult } from '../../core/store.js';
import type { MemoryStore } from '../../stores/memory/memory-store.js';
import type { LimitCharge } from '../charge.js';
import { catchUpWith } from '../schedule.js';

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

export function executeInMemory(memory: MemoryStore, command: LimitCommand): StoreResult {
  const result = memory.execute(command);
  return isOffCalendar(command, result) ? executeInMemory(memory, command) : result;
}

/** Whether the command has to be sent again. Only one that answers with outcomes looks at periods. */
export function isOffCalendar({ charges }: LimitCommand, { nowMs, outcomes }: StoreResult): boolean {
  return outcomes.length > 0 && catchUpWith(nowMs, charges);
}
