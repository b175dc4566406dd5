import { type BudgetState, emptyState } from '../../core/state.js';
import { type Charge, type CommandKind, COMMANDS, type Outcome, type StoreResult } from '../../core/store.js';
import { hashOf, ScopeIds } from '../../stores/memory/hashing.js';
import { MemoryStore } from '../../stores/memory/memory-store.js';
import { spend } from '../../strategies/apply-command.js';
import { concurrency } from '../../strategies/concurrency.js';
import { setPeriodEnd } from '../../strategies/periods.js';
import { type LimitCharge, takesPlace } from '../charges/charge.js';
import { usedOf } from '../charges/decision.js';
import { executeInMemory, type LimitCommand } from '../ledger/command.js';
import { catchUpWith } from '../charges/schedule.js';

/** Stands for the places that other processes hold. No lease of this process has it. */
const OTHERS_LEASE_ID = 2 ** 48;
const SLOT_BITS = 12;

/**
 * What this process last knew of each budget in the shared store, plus what it has done alone since. Checks go
 * on from here when the store cannot decide. It never counts less than this process has standing.
 */
export class LastKnown {
  readonly memory: MemoryStore;

  // Answers can come out of order, so each change to a budget is numbered, and a command notes the number when
  // it is sent. These tables go by a hash of the budget, so they cost a check no allocation. Budgets that share
  // a slot only look busier than they are.
  private version = 0;
  private readonly answeredAt = new Float64Array(2 ** SLOT_BITS);
  private readonly changedAt = new Float64Array(2 ** SLOT_BITS);
  private readonly spentAloneAt = new Float64Array(2 ** SLOT_BITS);
  private readonly costInFlight = new Float64Array(2 ** SLOT_BITS);
  private readonly scopeIds = new ScopeIds();

  /** The store's clock less this process's. */
  private clockOffsetMs = 0;
  private lastStoreMs = 0;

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

  /** Applies a command without the store. */
  execute(kind: CommandKind, charges: readonly LimitCharge[]): StoreResult {
    const result = executeInMemory(this.memory, kind, charges, this.now());
    if (COMMANDS[kind].writes) for (const charge of charges) this.noteChange(charge);
    if (spends(kind)) for (const charge of charges) this.spentAloneAt[this.slotOf(charge)] = this.version;
    return result;
  }

  /** How a budget stands, but for the checks in flight. */
  outcomeOf(charge: LimitCharge, nowMs: number = this.now()): Outcome {
    if (charge.periodsMs) catchUpWith(nowMs, [charge]);
    return this.memory.peek(charge, nowMs);
  }

  /** What the checks in flight on a budget will spend, if they are admitted. */
  costInFlightOn(charge: Charge): number {
    return this.costInFlight[this.slotOf(charge)];
  }

  /** Marks the answers that are still to come for this budget as possibly out of date. */
  noteChange(charge: Charge): void {
    this.changedAt[this.slotOf(charge)] = ++this.version;
  }

  /** Whether this process has refunded, reset or otherwise changed the budget since, other than by a check. */
  hasChangedSince(version: number, charge: Charge): boolean {
    return this.changedAt[this.slotOf(charge)] > version;
  }

  /** Call it as a command is sent, and `end` when it ends. Returns the version to judge its answer by. */
  begin(command: LimitCommand): number {
    this.countInFlight(command, 1);
    return this.version;
  }

  end(command: LimitCommand): void {
    this.countInFlight(command, -1);
  }

  /** Whether the store's admission is too much on top of what this process admitted alone while it waited. */
  isOvertaken({ charges }: LimitCommand, { outcomes }: StoreResult, version: number): boolean {
    for (let i = 0; i < charges.length; i++) {
      const charge = charges[i];
      if (this.spentAloneAt[this.slotOf(charge)] <= version || outcomes[i].lapsesAtMs === 0) continue;
      if (usedOf(charge, this.outcomeOf(charge)) + charge.cost > charge.limit) return true;
    }
    return false;
  }

  /**
   * The store read `storeMs` at some moment between the question and now. The offset stays if it agrees with that.
   * Otherwise it goes to the least that is possible, so that nothing lapses here before it does in the store.
   */
  setClock(storeMs: number, askedAtMs: number): void {
    // The answers of a batch all have one time.
    if (storeMs === this.lastStoreMs) return;
    const leastMs = (this.lastStoreMs = storeMs) - Date.now();
    const aheadMs = this.clockOffsetMs - leastMs;
    if (aheadMs < 0 || aheadMs > performance.now() - askedAtMs) this.clockOffsetMs = leastMs;
  }

  /** Takes in the store's answer to a command that was sent at `version`. */
  learn({ kind, charges }: LimitCommand, result: StoreResult, version: number): void {
    for (let i = 0; i < charges.length; i++) {
      const charge = charges[i];
      const slot = this.slotOf(charge);
      const isLatest = Math.max(this.answeredAt[slot], this.changedAt[slot]) <= version;
      if (!COMMANDS[kind].hasOutcomes) {
        // A later answer has already told how the budget stands after a reset.
        if (kind !== 'reset' || isLatest) this.execute(kind, [charge]);
        continue;
      }
      const outcome = result.outcomes[i];
      // A peek may have asked on other terms, such as another maximum, so it lowers nothing.
      const mayLower = isLatest && kind !== 'peek';
      this.memory.update(charge, result.nowMs, (state) => {
        const { blockedUntilMs } = state;
        adopt(state, charge, outcome, result.nowMs, mayLower, this.costInFlight[slot]);
        const hasChanged =
          outcome.lapsesAtMs > 0 || state.blockedUntilMs > Math.max(blockedUntilMs, result.nowMs);
        if (hasChanged) this.answeredAt[slot] = ++this.version;
      });
    }
  }

  private countInFlight({ kind, charges }: LimitCommand, sign: number): void {
    if (!spends(kind)) return;
    // Costs are capped so that the sums stay exact, and so return to 0.
    for (let i = 0; i < charges.length; i++)
      this.costInFlight[this.slotOf(charges[i])] += sign * Math.min(charges[i].cost, 2 ** 32);
  }

  private slotOf({ scope, client }: Charge): number {
    return hashOf(client, this.scopeIds.of(scope)) >>> (32 - SLOT_BITS);
  }
}

function spends(kind: CommandKind): boolean {
  return kind === 'consume' || kind === 'spend';
}

/**
 * Brings a state into line with the store's outcome. That tells how much counts, but not when each unit was
 * spent, so the units of other processes count from now. Up to `costInFlight` of them may be this process's own
 * checks, which are counted when they end. Only with `mayLower` is a count lowered or a block lifted.
 */
function adopt(
  state: BudgetState,
  charge: Charge,
  outcome: Outcome,
  nowMs: number,
  mayLower: boolean,
  costInFlight: number,
): void {
  const knownBlockMs = mayLower ? 0 : state.blockedUntilMs;
  state.blockedUntilMs = 0;

  const hasPlaces = takesPlace(charge);
  const others = hasPlaces ? { ...charge, leaseId: OTHERS_LEASE_ID } : charge;
  if (hasPlaces) concurrency.refund(state, others, nowMs);

  let known = spend(state, outcome.lapsesAtMs > 0 ? charge : { ...charge, cost: 0 }, nowMs);
  const used = usedOf(charge, outcome);
  const unknownUnits = used - usedOf(charge, known);
  if (unknownUnits > costInFlight)
    known = spend(state, { ...others, cost: unknownUnits - costInFlight }, nowMs);
  else if (unknownUnits < 0 && mayLower && !hasPlaces) {
    Object.assign(state, emptyState());
    known = spend(state, { ...charge, cost: used }, nowMs);
  }
  // A period keeps its end when its anchor changes.
  if (charge.periodsMs && outcome.lapsesAtMs > state.untilMs) setPeriodEnd(state, charge, outcome.lapsesAtMs);
  state.blockedUntilMs = Math.max(knownBlockMs, outcome.fits ? 0 : blockEndIn(outcome, known, charge, nowMs));
}

/**
 * When the block ends that a refusal shows. It shows one if the count alone does not explain it. Otherwise any
 * block that the client earned is over, which `nowMs` records, so that the same excess earns no second one.
 */
function blockEndIn(refusal: Outcome, known: Outcome, charge: Charge, nowMs: number): number {
  // Under `resetsAfterBlock`, every refusal is part of a block.
  if (charge.resetsAfterBlock) return refusal.risesAtMs;
  const isBlocked = refusal.remaining === 0 && (known.remaining > 0 || refusal.risesAtMs > known.risesAtMs);
  if (isBlocked) return refusal.risesAtMs;
  return charge.blockMs > 0 ? nowMs : 0;
}
