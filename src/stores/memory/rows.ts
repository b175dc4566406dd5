import type { BudgetState } from '../../core/state.js';

// The offsets in a row, which is six doubles. The first double is used as two 32-bit words: the hash, which is 0 in an
// empty row, and the mark.
const SCOPE_ID = 1;
const SPENT = 2;
const UNTIL = 3;
const BLOCKED_UNTIL = 4;
const CREDIT = 5;
const ROW = 6;
const HASH = 0;
const MARK = 1;
const ROW_WORDS = 2 * ROW;

/** The share of rows in use right after a resize, and the shares at which the table is grown or shrunk. */
const LOAD = 0.68;
const MAX_LOAD = 0.8;
const MIN_LOAD = 0.4;
const SPARE_ROWS = 8;
/** The low bits of a hash choose a row, and leave the others to choose a shard. */
export const ROW_HASH_BITS = 20;
const ROW_HASHES = 2 ** ROW_HASH_BITS;

/**
 * The parts of a state that do not fit in a row. A log on its own is stored without a wrapping object, to save memory.
 */
type Extra = number[] | Pick<BudgetState, 'log' | 'leases' | 'strikes'> | undefined;

/**
 * Stores budgets in a hash table of fixed capacity, with linear probing. The numbers are in one typed array, so a check
 * has one cache miss, where a `Map` of objects would have three and take twice the memory.
 */
export class Rows {
  size = 0;
  readonly capacity: number;

  private readonly numbers: Float64Array;
  private readonly words: Int32Array;
  private readonly clients: string[];
  /** The `Extra` of each slot. The array is created only when a budget first needs it. */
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

  /** Returns the budget's slot, or -1 if it is not here. The slot is valid until the next removal. */
  find(client: string, scopeId: number, hash: number): number {
    const { words, numbers, clients } = this;
    for (let slot = this.homeOf(hash); ; slot = this.after(slot)) {
      const found = words[slot * ROW_WORDS + HASH];
      if (found === hash && numbers[slot * ROW + SCOPE_ID] === scopeId && clients[slot] === client)
        return slot;
      if (found === 0) return -1;
    }
  }

  /** Adds a budget and returns its slot. The caller must then write its state and mark. The table must not be full. */
  add(client: string, scopeId: number, hash: number): number {
    const slot = this.claim(hash);
    this.words[slot * ROW_WORDS + HASH] = hash;
    this.numbers[slot * ROW + SCOPE_ID] = scopeId;
    this.clients[slot] = client;
    return slot;
  }

  /**
   * Removes the budget in the slot `gap`. Later rows move back to fill the gap, because a search stops at an empty row.
   */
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

  /** Returns a new table with the budgets whose hash passes `isChosen`, sized to leave some room for more. */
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

  /** Returns a budget's mark: 32 bits in which `Shard` keeps its rank and the time of its last use. */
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
