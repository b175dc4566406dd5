import { ownCopy } from '../../core/own-copy.js';
import { type BudgetState, emptyState, expiresAtMs } from '../../core/state.js';
import {
  type Charge,
  COMMANDS,
  type Outcome,
  type StoreCommand,
  type StoreResult,
} from '../../core/store.js';
import { applyCommand, checkOne } from '../../strategies/apply-command.js';
import { hashOf, ScopeIds } from './hashing.js';
import { Rank, rankOf } from './rank.js';
import type { Shard } from './shard.js';
import { Sweeper } from './sweeper.js';
import { Table } from './table.js';

/** Where a budget of the call in progress is kept. */
interface Place {
  shard: Shard;
  /** -1 for a budget that is not held. */
  slot: number;
}

/** Budgets in this process's memory. It answers at once, and never holds more than `maxKeys`. */
export class MemoryStore {
  private readonly scopeIds = new ScopeIds();
  private readonly table: Table;
  private readonly sweeper: Sweeper;
  private hasWarned = false;

  // Scratch space for each charge of the call in progress, which is never more than one.
  private readonly states: BudgetState[] = [];
  private readonly places: Place[] = [];

  /** Its timers run in the async context of this call, so it must be made outside any request. */
  constructor(
    private readonly maxKeys: number,
    private readonly clock: () => number = () => Date.now(),
    private readonly warn?: (message: string) => void,
  ) {
    this.table = new Table(maxKeys);
    this.sweeper = new Sweeper(this.table, clock);
  }

  /** How many budgets are held. */
  get size(): number {
    return this.table.size;
  }

  execute(command: StoreCommand): StoreResult {
    const { states, places } = this;
    const { kind, charges } = command;
    const nowMs = command.nowMs ?? this.clock();
    for (let i = 0; i < charges.length; i++) this.load(charges[i], i);
    const result = applyCommand(command, states, nowMs);
    if (!COMMANDS[kind].writes) return result;

    let newcomers = 0;
    for (let i = 0; i < charges.length; i++) {
      const { shard, slot } = places[i];
      if (slot >= 0) shard.save(slot, states[i], rankAfter(command, result, states[i], i));
      else if (expiresAtMs(states[i]) > 0) newcomers++;
    }
    this.sweeper.noteWrite();
    if (newcomers > 0) this.addNewcomers(command, result, newcomers);
    return result;
  }

  /** The commonest command, without the lists of `execute`. Any periods of the charge must reach `nowMs`. */
  consume(charge: Charge, nowMs: number): StoreResult {
    const place = this.load(charge, 0);
    const outcome = checkOne(this.states[0], charge, nowMs, true, true);
    this.keep(place, charge, rankByOutcome(outcome), nowMs);
    return { nowMs, outcomes: [outcome] };
  }

  /** A `peek` of one charge, on the same terms as `consume`. */
  peek(charge: Charge, nowMs: number): Outcome {
    this.load(charge, 0);
    return checkOne(this.states[0], charge, nowMs, false, false);
  }

  /** When a budget's last block ends, or 0. */
  blockedUntilMs(budget: Pick<Charge, 'scope' | 'client'>): number {
    this.load(budget, 0);
    return this.states[0].blockedUntilMs;
  }

  /**
   * Changes a budget's state in place. `change` must neither keep the state nor call this store. A block made
   * on command stays one for as long as the state is blocked.
   */
  update(charge: Charge, nowMs: number, change: (state: BudgetState) => void): void {
    const place = this.load(charge, 0);
    const state = this.states[0];
    change(state);
    const isUsedUp = state.spent - (state.log?.[1] ?? 0) >= charge.limit;
    this.keep(place, charge, isUsedUp ? Rank.Exhausted : Rank.Open, nowMs);
  }

  close(): void {
    this.sweeper.stop();
  }

  /** Fills the scratch space at `index`. */
  private load({ scope, client }: Pick<Charge, 'scope' | 'client'>, index: number): Place {
    const scopeId = this.scopeIds.of(scope);
    const hash = hashOf(client, scopeId);
    const shard = this.table.shardOf(hash);
    const state = (this.states[index] ??= emptyState());
    const place = (this.places[index] ??= { shard, slot: -1 });
    place.shard = shard;
    place.slot = shard.load(client, scopeId, hash, state);
    return place;
  }

  /** Saves the first state of the scratch space. */
  private keep({ shard, slot }: Place, charge: Charge, byAnswer: Rank, nowMs: number): void {
    const state = this.states[0];
    const rank = rankOf(state, byAnswer, nowMs);
    this.sweeper.noteWrite();
    if (slot >= 0) return shard.save(slot, state, rank);
    if (expiresAtMs(state) <= nowMs) return;
    const hasEvicted = this.table.makeRoom(1, nowMs);
    this.add(charge, state, rank);
    if (hasEvicted) this.warnOnce();
  }

  /** Room is made first: a newcomer that could evict itself would never be limited. */
  private addNewcomers(command: StoreCommand, result: StoreResult, newcomers: number): void {
    const { states, places } = this;
    const { charges } = command;
    const hasEvicted = this.table.makeRoom(newcomers, result.nowMs);
    for (let i = 0; i < charges.length && this.size < this.maxKeys; i++) {
      if (places[i].slot < 0 && expiresAtMs(states[i]) > 0)
        this.add(charges[i], states[i], rankAfter(command, result, states[i], i));
    }
    if (hasEvicted) this.warnOnce();
  }

  private add({ scope, client }: Charge, state: BudgetState, rank: Rank): void {
    const scopeId = this.scopeIds.of(scope);
    this.table.add(ownCopy(client), scopeId, hashOf(client, scopeId), state, rank);
  }

  private warnOnce(): void {
    if (this.hasWarned) return;
    this.hasWarned = true;
    this.warn?.(
      `Memory holds its most budgets (maxKeys: ${this.maxKeys}), so new clients displace others, who start ` +
        'afresh. Raise maxKeys, or limit by something that clients cannot vary.',
    );
  }
}

function rankAfter({ kind }: StoreCommand, result: StoreResult, state: BudgetState, index: number): Rank {
  return rankOf(state, kind === 'block' ? Rank.Banned : rankByOutcome(result.outcomes[index]), result.nowMs);
}

function rankByOutcome(outcome: Outcome | undefined): Rank {
  if (!outcome) return Rank.Open;
  if (!outcome.fits) return Rank.Refused;
  return outcome.remaining === 0 ? Rank.Exhausted : Rank.Open;
}
