import type { BudgetState } from '../../core/state.js';

// A row is six doubles. The first is read as two 32-bit words instead: a hash, which is 0 in an empty row, and a mark.
const SCOPE_ID = 1;
const SPENT = 2;
const UNTIL = 3;
const BLOCKED_UNTIL = 4;
const CREDIT = 5;
const ROW = 6;
const HASH = 0;
const MARK = 1;
const ROW_WORDS = 2 * ROW;

/** The share of rows in use: after a copy, and the bounds past which it is worth making one. */
const LOAD = 0.68;
const MAX_LOAD = 0.8;
const MIN_LOAD = 0.4;
const SPARE_ROWS = 8;
/** The low bits of a hash choose a row, and leave the others to choose a shard. */
export const ROW_HASH_BITS = 20;
const ROW_HASHES = 2 ** ROW_HASH_BITS;

/** What does not fit a row. A log that comes alone is kept bare, which saves an object for each. */
type Extra = number[] | Pick<BudgetState, 'log' | 'leases' | 'strikes'> | undefined;

/**
 * Budgets in a hash table of fixed capacity, with linear probing. A hash leads straight to the numbers, so a check
 * waits for memory once, where a `Map` of objects would wait three times and take twice the room.
 */
export class Rows {
  size = 0;
  readonly capacity: number;

  private readonly numbers: Float64Array;
  private readonly words: Int32Array;
  private readonly clients: string[];
  /** Made when the first budget needs it. */
  private extras: Extra[] | undefined;

  constructor(expectedSize = 0) {
    this.capacity = Math.ceil(expectedSize / LOAD) + SPARE_ROWS;
    this.numbers = new Float64Array(this.capacity * ROW);
    this.words = new Int32Array(this.numbers.buffer);
    this.clients = new Array<string>(this.capacity).fill('');
  }

  get isFull(): boolean {
    return this.size >= this.capacity * MAX_LOAD;
  }

  get isSparse(): boolean {
    return this.size < (this.capacity - SPARE_ROWS) * MIN_LOAD;
  }

  /** The budget's slot, which is good until a removal, or -1. */
  find(client: string, scopeId: number, hash: number): number {
    const { words, numbers, clients } = this;
    for (let slot = this.homeOf(hash); ; slot = this.after(slot)) {
      const found = words[slot * ROW_WORDS + HASH];
      if (found === hash && numbers[slot * ROW + SCOPE_ID] === scopeId && clients[slot] === client)
        return slot;
      if (found === 0) return -1;
    }
  }

  /** Gives a new budget a slot, whose state and mark must be written next. The table must not be full. */
  add(client: string, scopeId: number, hash: number): number {
    const slot = this.claim(hash);
    this.words[slot * ROW_WORDS + HASH] = hash;
    this.numbers[slot * ROW + SCOPE_ID] = scopeId;
    this.clients[slot] = client;
    return slot;
  }

  /** A search stops at an empty row, so a later budget whose search passes the gap moves into it. */
  remove(gap: number): void {
    for (let slot = this.after(gap); this.holds(slot); slot = this.after(slot)) {
      if (this.distance(this.homeOf(this.hashAt(slot)), slot) < this.distance(gap, slot)) continue;
      this.copyRow(slot, this, gap);
      gap = slot;
    }
    this.words[gap * ROW_WORDS + HASH] = 0;
    this.clients[gap] = '';
    this.setExtra(gap, undefined);
    this.size--;
  }

  /** A table with the budgets whose hashes are chosen, and some room for more. */
  copy(isChosen: (hash: number) => boolean = () => true): Rows {
    const slots: number[] = [];
    for (let slot = 0; slot < this.capacity; slot++)
      if (this.holds(slot) && isChosen(this.hashAt(slot))) slots.push(slot);
    const copy = new Rows(slots.length);
    for (const slot of slots) this.copyRow(slot, copy, copy.claim(this.hashAt(slot)));
    return copy;
  }

  holds(slot: number): boolean {
    return this.hashAt(slot) !== 0;
  }

  after(slot: number): number {
    return slot + 1 < this.capacity ? slot + 1 : 0;
  }

  read(slot: number, state: BudgetState): void {
    const { numbers } = this;
    state.spent = numbers[slot * ROW + SPENT];
    state.untilMs = numbers[slot * ROW + UNTIL];
    state.blockedUntilMs = numbers[slot * ROW + BLOCKED_UNTIL];
    state.credit = numbers[slot * ROW + CREDIT];
    state.log = state.leases = state.strikes = undefined;
    const extra = this.extras?.[slot];
    if (Array.isArray(extra)) state.log = extra;
    else if (extra) ({ log: state.log, leases: state.leases, strikes: state.strikes } = extra);
  }

  write(slot: number, state: BudgetState): void {
    const { numbers } = this;
    numbers[slot * ROW + SPENT] = state.spent;
    numbers[slot * ROW + UNTIL] = state.untilMs;
    numbers[slot * ROW + BLOCKED_UNTIL] = state.blockedUntilMs;
    numbers[slot * ROW + CREDIT] = state.credit;
    const { log, leases, strikes } = state;
    this.setExtra(slot, leases || strikes ? { log, leases, strikes } : log);
  }

  /** 32 bits that are kept with each budget, for the owner's use. */
  markAt(slot: number): number {
    return this.words[slot * ROW_WORDS + MARK];
  }

  setMark(slot: number, mark: number): void {
    this.words[slot * ROW_WORDS + MARK] = mark;
  }

  private claim(hash: number): number {
    let slot = this.homeOf(hash);
    while (this.holds(slot)) slot = this.after(slot);
    this.size++;
    return slot;
  }

  private copyRow(slot: number, target: Rows, targetSlot: number): void {
    for (let word = 0; word < ROW_WORDS; word++)
      target.words[targetSlot * ROW_WORDS + word] = this.words[slot * ROW_WORDS + word];
    target.clients[targetSlot] = this.clients[slot];
    target.setExtra(targetSlot, this.extras?.[slot]);
  }

  private setExtra(slot: number, extra: Extra): void {
    if (extra || this.extras) (this.extras ??= new Array<Extra>(this.capacity).fill(undefined))[slot] = extra;
  }

  private hashAt(slot: number): number {
    return this.words[slot * ROW_WORDS + HASH];
  }

  private homeOf(hash: number): number {
    return (((hash & (ROW_HASHES - 1)) * this.capacity) / ROW_HASHES) | 0;
  }

  private distance(from: number, to: number): number {
    return to >= from ? to - from : to + this.capacity - from;
  }
}
