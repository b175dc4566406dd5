import { type BudgetState, emptyState } from '../../core/state.js';
import { type Charge, type CommandKind, COMMANDS, type Outcome, type StoreResult } from '../../core/store.js';
import { takesPlace } from '../../core/strategy.js';
import { hashOf, ScopeIds } from '../../stores/memory/hashing.js';
import { MemoryStore } from '../../stores/memory/memory-store.js';
import { spend } from '../../strategies/apply-command.js';
import { concurrency } from '../../strategies/concurrency.js';
import { setPeriodEnd } from '../../strategies/periods.js';
import type { LimitCharge } from '../charges/charge.js';
import { usedOf } from '../charges/decision.js';
import { executeInMemory, type LimitCommand } from '../ledger/command.js';
import { catchUpWith } from '../charges/schedule.js';

/**
 * The `leaseId` under which the local copy records all the places that other processes hold. No real lease has
 * this id.
 */
const OTHERS_LEASE_ID = 2 ** 48;
const SLOT_BITS = 12;

/**
 * A copy in memory of each budget as the shared store last reported it, plus what this process has done without
 * the store since. Checks are decided on this copy when the store cannot answer. It always counts at least what
 * this process has admitted and not refunded.
 */
export class LastKnown {
  readonly memory: MemoryStore;

  // Answers can arrive out of order, so `version` numbers every change, and a command notes the number when it
  // is sent. The first three arrays hold the version of a budget's last answer, last local change and last
  // local spend. All four are indexed by a hash of the budget, so a check allocates nothing. A hash collision
  // only makes an answer seem out of date, which is safe.
  private version = 0;
  private readonly answeredAt = new Float64Array(2 ** SLOT_BITS);
  private readonly changedAt = new Float64Array(2 ** SLOT_BITS);
  private readonly spentAloneAt = new Float64Array(2 ** SLOT_BITS);
  private readonly costInFlight = new Float64Array(2 ** SLOT_BITS);
  private readonly slowUntilMs = new Float64Array(2 ** SLOT_BITS);
  private readonly scopeIds = new ScopeIds();

  /** How far the store's clock is ahead of this process's. */
  private clockOffsetMs = 0;
  private lastStoreMs = 0;

  constructor(
    maxKeys: number,
    private readonly clock: (() => number) | undefined,
    warn: (message: string) => void,
  ) {
    this.memory = new MemoryStore(maxKeys, () => this.now(), warn);
  }

  /** Returns the app's `clock` if it has one, and otherwise an estimate of the store's current time. */
  now(): number {
    return this.clock ? this.clock() : Date.now() + this.clockOffsetMs;
  }

  /** Applies a command to the local copy only, and records that its budgets have changed. */
  execute(kind: CommandKind, charges: readonly LimitCharge[]): StoreResult {
    const result = executeInMemory(this.memory, kind, charges, this.now());
    if (COMMANDS[kind].writes) for (const charge of charges) this.noteChange(charge);
    if (spends(kind)) for (const charge of charges) this.spentAloneAt[this.slotOf(charge)] = this.version;
    return result;
  }

  /**
   * Peeks at the local copy of a budget. The result does not include checks that the store has not answered
   * yet.
   */
  outcomeOf(charge: LimitCharge, nowMs: number = this.now()): Outcome {
    if (charge.periodsMs) catchUpWith(nowMs, [charge]);
    return this.memory.peek(charge, nowMs);
  }

  /** Returns the total cost of the commands on this budget that the store has not answered yet. */
  costInFlightOn(charge: Charge): number {
    return this.costInFlight[this.slotOf(charge)];
  }

  /**
   * Records that this process has changed the budget, so that answers to commands already sent are treated as
   * out of date.
   */
  noteChange(charge: Charge): void {
    this.changedAt[this.slotOf(charge)] = ++this.version;
  }

  /** Whether `noteChange` has been called for this budget since `version`, as it is for a refund or a reset. */
  hasChangedSince(version: number, charge: Charge): boolean {
    return this.changedAt[this.slotOf(charge)] > version;
  }

  /** Notes for `lifeMs` that a check on these budgets has no time to wait for their pending operations. */
  noteSlow(charges: readonly Charge[], lifeMs: number): void {
    for (const charge of charges) this.slowUntilMs[this.slotOf(charge)] = performance.now() + lifeMs;
  }

  isSlow(charges: readonly Charge[]): boolean {
    return charges.some((charge) => performance.now() < this.slowUntilMs[this.slotOf(charge)]);
  }

  /**
   * Call it as a command is sent, and `end` when it ends. Returns the version to judge its answer by. If the
   * store `isBehind` on pending operations, that version is older than every change.
   */
  begin(command: LimitCommand, isBehind = false): number {
    this.countInFlight(command, 1);
    return isBehind ? -1 : this.version;
  }

  end(command: LimitCommand): void {
    this.countInFlight(command, -1);
  }

  /**
   * Whether the store has admitted a cost that no longer fits, because this process admitted other calls
   * without the store while it waited for that answer.
   */
  isOvertaken({ charges }: LimitCommand, { outcomes }: StoreResult, version: number): boolean {
    for (let i = 0; i < charges.length; i++) {
      const charge = charges[i];
      if (this.spentAloneAt[this.slotOf(charge)] <= version || outcomes[i].lapsesAtMs === 0) continue;
      if (!this.outcomeOf(charge).fits) return true;
    }
    return false;
  }

  /**
   * Updates the estimate of the store's clock, which read `storeMs` at some moment between `askedAtMs` and now.
   * The current offset is kept if it agrees with that. Otherwise it becomes the smallest that does, so that no
   * cost lapses in the local copy before it does in the store.
   */
  setClock(storeMs: number, askedAtMs: number): void {
    // Skip a time that was just seen, since all the answers of one batch have the same time.
    if (storeMs === this.lastStoreMs) return;
    const leastMs = (this.lastStoreMs = storeMs) - Date.now();
    const aheadMs = this.clockOffsetMs - leastMs;
    if (aheadMs < 0 || aheadMs > performance.now() - askedAtMs) this.clockOffsetMs = leastMs;
  }

  /**
   * Updates the local copy from the store's answer. `version` is what `begin` returned when the command was
   * sent.
   */
  learn({ kind, charges }: LimitCommand, result: StoreResult, version: number): void {
    for (let i = 0; i < charges.length; i++) {
      const charge = charges[i];
      const slot = this.slotOf(charge);
      const isLatest = Math.max(this.answeredAt[slot], this.changedAt[slot]) <= version;
      if (!COMMANDS[kind].hasOutcomes) {
        // Repeat the change on the local copy. Skip a reset if the budget has changed since, so as not to erase
        // newer costs.
        if (kind !== 'reset' || isLatest) this.execute(kind, [charge]);
        continue;
      }
      const outcome = result.outcomes[i];
      // Only the latest answer may lower the count. A peek never does, because it may have used another maximum.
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
    // Cap each cost, so that the sum stays an exact integer and returns to 0 when all the commands have ended.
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
 * Changes a local state to agree with the store's outcome. The outcome says how many units count but not when
 * they were spent, so any that the state lacks are added as spent now. Up to `costInFlight` of them are left
 * out, since they may be this process's own checks, which are added when they are answered. The count is
 * lowered, or a block lifted, only if `mayLower` is true.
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
  // Use the store's end of the period if it is later, as it can be after a change of anchor.
  if (charge.periodsMs && outcome.lapsesAtMs > state.untilMs) setPeriodEnd(state, charge, outcome.lapsesAtMs);
  state.blockedUntilMs = Math.max(knownBlockMs, outcome.fits ? 0 : blockEndIn(outcome, known, charge, nowMs));
}

/**
 * Works out a `blockedUntilMs` from a refusal, since outcomes do not report blocks. The client is blocked if
 * the refusal is stricter than `known`, the outcome from the count alone. Otherwise, for a limit that blocks,
 * it returns `nowMs` to record a block that has ended, so that the same excess does not start another.
 */
function blockEndIn(refusal: Outcome, known: Outcome, charge: Charge, nowMs: number): number {
  // With `resetsAfterBlock`, a client is only ever refused while it is blocked, so `risesAtMs` is the block's end.
  if (charge.resetsAfterBlock) return refusal.risesAtMs;
  const isBlocked = refusal.remaining === 0 && (known.remaining > 0 || refusal.risesAtMs > known.risesAtMs);
  if (isBlocked) return refusal.risesAtMs;
  return charge.blockMs > 0 ? nowMs : 0;
}
