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
interface RowRef {
  shard: Shard;
  /** -1 for a budget that is not held. */
  slot: number;
}

/** Keeps budgets in this process's memory. It answers synchronously, and never holds more than `maxKeys`. */
export class MemoryStore {
  private readonly scopeIds = new ScopeIds();
  private readonly table: Table;
  private readonly sweeper: Sweeper;
  private hasWarned = false;

  // Scratch space that every call reuses, with one entry for each charge. Calls are synchronous, so they never overlap.
  private readonly states: BudgetState[] = [];
  private readonly rowRefs: RowRef[] = [];

  /** Create the store outside any request, because its timers keep the async context of this call. */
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
    const { states, rowRefs } = this;
    const { kind, charges } = command;
    const nowMs = command.nowMs ?? this.clock();
    for (let i = 0; i < charges.length; i++) this.load(charges[i], i);
    const result = applyCommand(command, states, nowMs);
    if (!COMMANDS[kind].writes) return result;

    let newcomers = 0;
    for (let i = 0; i < charges.length; i++) {
      const { shard, slot } = rowRefs[i];
      if (slot >= 0) shard.save(slot, states[i], rankAfter(command, result, states[i], i));
      else if (expiresAtMs(states[i]) > 0) newcomers++;
    }
    this.sweeper.noteWrite();
    if (newcomers > 0) this.addNewcomers(command, result, newcomers);
    return result;
  }

  /**
   * A fast path for a `consume` of one charge, which avoids the arrays of `execute`. Any `periodsMs` must cover
   * `nowMs`.
   */
  consume(charge: Charge, nowMs: number): StoreResult {
    const rowRef = this.load(charge, 0);
    const outcome = checkOne(this.states[0], charge, nowMs, true, true);
    this.keep(rowRef, charge, rankByOutcome(outcome), nowMs);
    return { nowMs, outcomes: [outcome] };
  }

  /** A fast path for a `peek` of one charge, which changes nothing. Any `periodsMs` must cover `nowMs`. */
  peek(charge: Charge, nowMs: number): Outcome {
    this.load(charge, 0);
    return checkOne(this.states[0], charge, nowMs, false, false);
  }

  /** Returns when the budget's latest block ends or ended, or 0 if it has none. */
  blockedUntilMs(budget: Pick<Charge, 'scope' | 'client'>): number {
    this.load(budget, 0);
    return this.states[0].blockedUntilMs;
  }

  /**
   * Loads a budget's state, lets `change` modify it, and saves it. `change` must neither keep the state nor call this
   * store. A banned budget keeps that rank for as long as it stays blocked.
   */
  update(charge: Charge, nowMs: number, change: (state: BudgetState) => void): void {
    const rowRef = this.load(charge, 0);
    const state = this.states[0];
    change(state);
    const isUsedUp = state.spent - (state.log?.[1] ?? 0) >= charge.limit;
    this.keep(rowRef, charge, isUsedUp ? Rank.Exhausted : Rank.Open, nowMs);
  }

  close(): void {
    this.sweeper.stop();
  }

  /** Loads a budget into `states[index]`, and returns where it is stored. */
  private load({ scope, client }: Pick<Charge, 'scope' | 'client'>, index: number): RowRef {
    const scopeId = this.scopeIds.of(scope);
    const hash = hashOf(client, scopeId);
    const shard = this.table.shardOf(hash);
    const state = (this.states[index] ??= emptyState());
    const rowRef = (this.rowRefs[index] ??= { shard, slot: -1 });
    rowRef.shard = shard;
    rowRef.slot = shard.load(client, scopeId, hash, state);
    return rowRef;
  }

  /** Saves `states[0]` as the charge's budget. If the budget is new, it makes room for it first. */
  private keep({ shard, slot }: RowRef, charge: Charge, byAnswer: Rank, nowMs: number): void {
    const state = this.states[0];
    const rank = rankOf(state, byAnswer, nowMs);
    this.sweeper.noteWrite();
    if (slot >= 0) return shard.save(slot, state, rank);
    if (expiresAtMs(state) <= nowMs) return;
    const hasEvicted = this.table.makeRoom(1, nowMs);
    this.add(charge, state, rank);
    if (hasEvicted) this.warnOnce();
  }

  /**
   * Adds the command's new budgets. It makes room first, because a new budget that evicted itself would never be
   * limited.
   */
  private addNewcomers(command: StoreCommand, result: StoreResult, newcomers: number): void {
    const { states, rowRefs } = this;
    const { charges } = command;
    const hasEvicted = this.table.makeRoom(newcomers, result.nowMs);
    for (let i = 0; i < charges.length && this.size < this.maxKeys; i++) {
      if (rowRefs[i].slot < 0 && expiresAtMs(states[i]) > 0)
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
