import { type BudgetState, emptyState } from '../../core/state.js';
import { type Charge, type CommandKind, COMMANDS, type Outcome, type StoreResult } from '../../core/store.js';
import { MemoryStore } from '../../stores/memory/memory-store.js';
import { spend } from '../../strategies/apply-command.js';
import { concurrency } from '../../strategies/concurrency.js';
import { type LimitCharge, takesPlace } from '../charge.js';
import { usedOf } from '../decision.js';
import { executeInMemory, type LimitCommand } from './command.js';
import { type Flight, Flights } from './flights.js';

/** Stands for the places that other processes hold. No lease of this process has it. */
const OTHERS_LEASE_ID = 2 ** 48;

/**
 * What this process last knew of each budget in the shared store, plus what it has admitted alone since.
 * Checks go on from here when the store cannot decide. Where it is unsure, it counts more, and for longer.
 */
export class LastKnown {
  readonly memory: MemoryStore;
  readonly flights = new Flights();

  /** The store's clock less this process's. It was read as an answer arrived, so it is never ahead. */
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

  /** Applies a command that the store has not answered. */
  execute(kind: CommandKind, charges: readonly LimitCharge[]): StoreResult {
    const result = executeInMemory(this.memory, kind, charges, this.now());
    if (COMMANDS[kind].writes) for (const charge of charges) this.flights.noteChangeHere(charge, kind);
    return result;
  }

  usedOf(charge: LimitCharge): number {
    return usedOf(charge, this.execute('peek', [charge]).outcomes[0]);
  }

  blockedUntilMs(charge: Charge): number {
    return this.memory.blockedUntilMs(charge);
  }

  /** Whether this process has meanwhile admitted so much alone that what the store admitted is too much. */
  hasOvertaken({ charges }: LimitCommand, { outcomes }: StoreResult, { version, traffic }: Flight): boolean {
    for (let i = 0; i < charges.length; i++) {
      const charge = charges[i];
      const isAtRisk = traffic[i].chargedAloneAt > version && outcomes[i].lapsesAtMs > 0 && !charge.shadow;
      if (isAtRisk && this.usedOf(charge) + charge.cost > charge.limit) return true;
    }
    return false;
  }

  /** Takes in the store's answer to a command whose flight has ended. */
  learn({ kind, charges, nowMs }: LimitCommand, result: StoreResult, flight: Flight): void {
    if (nowMs === undefined) this.setClock(result.nowMs);
    // Both of these were applied here as they were sent.
    if (kind === 'refund' || kind === 'renew') return;
    if (!COMMANDS[kind].hasOutcomes) return void this.execute(kind, charges);

    for (let i = 0; i < charges.length; i++) {
      const traffic = flight.traffic[i];
      const news = {
        outcome: result.outcomes[i],
        nowMs: result.nowMs,
        // An answer may be older than one that overtook it, and a peek may have asked on other terms.
        isLatest: kind !== 'peek' && traffic.changedAt <= flight.version,
        costInFlight: traffic.cost,
      };
      this.memory.update(charges[i], result.nowMs, (state) => adopt(state, charges[i], news));
      this.flights.noteAnswer(traffic);
    }
  }

  /** The answers of a batch all have one time, and the first of them tells the most. */
  private setClock(storeMs: number): void {
    if (storeMs !== this.lastStoreMs) this.clockOffsetMs = storeMs - Date.now();
    this.lastStoreMs = storeMs;
  }
}

/** What an answer says of one budget. */
interface News {
  readonly outcome: Outcome;
  readonly nowMs: number;
  /** Only the latest answer can lower a count or lift a block. */
  readonly isLatest: boolean;
  /** The store may have counted other checks of this process already. Each is counted here when it ends. */
  readonly costInFlight: number;
}

/**
 * Brings a state into line with an outcome. That tells how much counts, but not when each unit was spent, so
 * the units of other processes count from now.
 */
function adopt(state: BudgetState, charge: Charge, { outcome, nowMs, isLatest, costInFlight }: News): void {
  const knownBlockMs = isLatest ? 0 : state.blockedUntilMs;
  state.blockedUntilMs = 0;

  const hasPlaces = takesPlace(charge);
  const others = hasPlaces ? { ...charge, leaseId: OTHERS_LEASE_ID } : charge;
  if (hasPlaces) concurrency.refund(state, others, nowMs);

  let known = spend(state, outcome.lapsesAtMs > 0 ? charge : { ...charge, cost: 0 }, nowMs);
  const used = usedOf(charge, outcome);
  const unknownUnits = used - usedOf(charge, known);
  if (unknownUnits > costInFlight)
    known = spend(state, { ...others, cost: unknownUnits - costInFlight }, nowMs);
  else if (unknownUnits < 0 && isLatest && !hasPlaces) {
    Object.assign(state, emptyState());
    known = spend(state, { ...charge, cost: used }, nowMs);
  }
  // A period keeps its end when its anchor changes.
  if (charge.periodsMs) state.untilMs = Math.max(state.untilMs, outcome.lapsesAtMs);
  state.blockedUntilMs = Math.max(knownBlockMs, outcome.fits ? 0 : blockEndIn(outcome, known, charge, nowMs));
}

/** A refusal that the count alone does not explain is a block. Otherwise any block that it earned is over. */
function blockEndIn(refusal: Outcome, known: Outcome, charge: Charge, nowMs: number): number {
  // Under `resetsAfterBlock`, every refusal is part of a block.
  if (charge.resetsAfterBlock) return refusal.risesAtMs;
  const isBlocked = refusal.remaining === 0 && (known.remaining > 0 || refusal.risesAtMs > known.risesAtMs);
  if (isBlocked) return refusal.risesAtMs;
  return charge.blockMs > 0 ? nowMs : 0;
}
