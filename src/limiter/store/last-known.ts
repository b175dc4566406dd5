import { type BudgetState, emptyState } from '../../core/state.js';
import { type Charge, type CommandKind, COMMANDS, type Outcome, type StoreResult } from '../../core/store.js';
import { hashOf } from '../../stores/memory/hashing.js';
import { MemoryStore } from '../../stores/memory/memory-store.js';
import { applyCommand } from '../../strategies/apply-command.js';
import type { LimitCharge } from '../charge.js';
import { usedOf } from '../decision.js';
import { executeInMemory, type LimitCommand } from './command.js';

/** Clients share marks by their hash. A shared mark only makes this process more careful. */
const MARKS = 2 ** 14;
/** Stands for the places that other processes hold. No lease of this process has it. */
const OTHERS_LEASE_ID = 2 ** 48;

/**
 * What this process last knew of each budget in the shared store, plus what it has admitted alone since.
 * Checks go on from here when the store cannot decide. Where it is unsure, it counts more, and for longer.
 */
export class LastKnown {
  readonly memory: MemoryStore;
  /** Counts changes, so that a command can tell which ones came while it was in flight. */
  version = 0;

  /** The `version` at which a client's budgets last changed, and last did so without the store. */
  private readonly changedAt = new Float64Array(MARKS);
  private readonly changedAloneAt = new Float64Array(MARKS);
  /** The store's clock less this process's. It was read as an answer arrived, so it is never ahead. */
  private clockOffsetMs = 0;

  constructor(
    maxKeys: number,
    private readonly clock: (() => number) | undefined,
    warn: (message: string) => void,
  ) {
    this.memory = new MemoryStore(maxKeys, () => this.now(), warn);
  }

  /** The store's time, as well as it is known. */
  now(): number {
    return this.clock ? this.clock() : Date.now() + this.clockOffsetMs;
  }

  /** Applies a command that the store has not answered. */
  execute(kind: CommandKind, charges: readonly LimitCharge[]): StoreResult {
    const result = executeInMemory(this.memory, { kind, charges, nowMs: this.now(), abandoned: false });
    if (!COMMANDS[kind].writes) return result;
    const isCharged = kind === 'consume' || kind === 'spend';
    for (const charge of charges) {
      this.changedAt[markOf(charge)] = ++this.version;
      if (isCharged) this.changedAloneAt[markOf(charge)] = this.version;
    }
    return result;
  }

  usedOf(charge: LimitCharge): number {
    return usedOf(charge, this.execute('peek', [charge]).outcomes[0]);
  }

  blockedUntilMs(charge: Charge): number {
    return this.memory.blockedUntilMs(charge);
  }

  /** Whether this process has meanwhile admitted alone so much that a charge which the store admitted is too many. */
  hasOvertaken(charge: LimitCharge, sentAtVersion: number): boolean {
    return (
      this.changedAloneAt[markOf(charge)] > sentAtVersion &&
      !charge.shadow &&
      this.usedOf(charge) + charge.cost > charge.limit
    );
  }

  /** Takes in the store's answer to a command that was sent at `sentAtVersion`. */
  learn({ kind, charges, nowMs }: LimitCommand, result: StoreResult, sentAtVersion: number): void {
    if (nowMs === undefined) this.clockOffsetMs = result.nowMs - Date.now();
    // Both of these were applied here as they were sent.
    if (kind === 'refund' || kind === 'renew') return;
    if (!COMMANDS[kind].hasOutcomes) return void this.execute(kind, charges);

    charges.forEach((charge, index) => {
      // An answer may be older than one that overtook it, and a peek may have asked on other terms.
      const isLatest = kind !== 'peek' && this.changedAt[markOf(charge)] <= sentAtVersion;
      this.memory.update(charge, result.nowMs, (state) =>
        adopt(state, charge, result.outcomes[index], result.nowMs, isLatest),
      );
    });
    for (const charge of charges) this.changedAt[markOf(charge)] = ++this.version;
  }
}

function markOf({ client }: Charge): number {
  return hashOf(client, 0) & (MARKS - 1);
}

/**
 * Brings a state into line with an outcome. An outcome tells how much counts, but not when each unit was
 * spent, so units that are news count from now. Only the latest answer can lower a count or lift a block.
 */
function adopt(state: BudgetState, charge: Charge, outcome: Outcome, nowMs: number, isLatest: boolean): void {
  const spend = (spent: Charge): Outcome =>
    applyCommand({ kind: 'spend', charges: [spent], nowMs, abandoned: false }, [state], nowMs).outcomes[0];
  const knownBlockMs = isLatest ? 0 : state.blockedUntilMs;
  state.blockedUntilMs = 0;

  const hasPlaces = charge.strategy === 'concurrency';
  const others = hasPlaces ? { ...charge, leaseId: OTHERS_LEASE_ID } : charge;
  if (hasPlaces) applyCommand({ kind: 'refund', charges: [others], nowMs, abandoned: false }, [state], nowMs);

  let known = spend(outcome.lapsesAtMs > 0 ? charge : { ...charge, cost: 0 });
  const used = usedOf(charge, outcome);
  const unknownUnits = used - usedOf(charge, known);
  if (unknownUnits > 0) known = spend({ ...others, cost: unknownUnits });
  else if (unknownUnits < 0 && isLatest && !hasPlaces) {
    Object.assign(state, emptyState());
    known = spend({ ...charge, cost: used });
  }
  // A period keeps its end when its anchor changes.
  if (charge.periodsMs) state.untilMs = Math.max(state.untilMs, outcome.lapsesAtMs);
  state.blockedUntilMs = Math.max(knownBlockMs, outcome.fits ? 0 : blockEndIn(outcome, known, charge, nowMs));
}

/** A refusal that the count alone does not explain is a block. Otherwise any block that it earned is over. */
function blockEndIn(refusal: Outcome, known: Outcome, { blockMs }: Charge, nowMs: number): number {
  const isBlocked = refusal.remaining === 0 && (known.remaining > 0 || refusal.risesAtMs > known.risesAtMs);
  if (isBlocked) return refusal.risesAtMs;
  return blockMs > 0 ? nowMs : 0;
}
