import { ownCopy } from '../../core/own-copy.js';
import { hashOf } from './hashing.js';

const MIN_CELLS = 16;
const HASH = 0;
const SLOT = 1;
const CELL = 2;

/**
 * Numbers budgets 0, 1, 2 and so on, with no gaps, by their client and scope. It is a hash table with linear
 * probing: choosing a shard has paid for the hash already, and a `Map` would take several cache misses.
 */
export class ClientIndex {
  private readonly clients: string[] = [];
  private readonly scopeIds: number[] = [];
  /** Pairs of a hash and a slot. A hash of 0 marks an empty cell. */
  private cells = new Int32Array(MIN_CELLS * CELL);

  get size(): number {
    return this.clients.length;
  }

  /** The budget's slot, or -1. */
  find(client: string, scopeId: number, hash: number): number {
    const { cells, clients, scopeIds } = this;
    for (let cell = this.firstCell(hash); cells[cell + HASH] !== 0; cell = this.wrap(cell + CELL)) {
      const slot = cells[cell + SLOT];
      if (cells[cell + HASH] === hash && scopeIds[slot] === scopeId && clients[slot] === client) return slot;
    }
    return -1;
  }

  /** Gives a new budget the next slot. */
  add(client: string, scopeId: number, hash: number): number {
    if (this.size * CELL >= this.cells.length * 0.75) this.resize(this.cells.length * 2);
    this.place(hash, this.size);
    this.scopeIds.push(scopeId);
    return this.clients.push(ownCopy(client)) - 1;
  }

  /** Forgets the budget in a slot. The last budget moves into it. */
  remove(slot: number): void {
    const { clients, scopeIds, cells } = this;
    const last = this.size - 1;
    const gap = this.cellOf(slot);
    if (slot < last) cells[this.cellOf(last) + SLOT] = slot;
    clients[slot] = clients[last];
    scopeIds[slot] = scopeIds[last];
    clients.pop();
    scopeIds.pop();

    // A search stops at an empty cell, so those that follow the gap are placed again.
    cells[gap + HASH] = 0;
    for (let cell = this.wrap(gap + CELL); cells[cell + HASH] !== 0; cell = this.wrap(cell + CELL)) {
      const hash = cells[cell + HASH];
      cells[cell + HASH] = 0;
      this.place(hash, cells[cell + SLOT]);
    }
  }

  /** Gives back the memory that removals have freed. */
  shrink(): void {
    let length = this.cells.length;
    while (length > MIN_CELLS * CELL && this.size * CELL < length / 8) length /= 2;
    if (length < this.cells.length) this.resize(length);
    // Popping leaves an array its capacity, and setting its length does not.
    this.clients.length = this.scopeIds.length = this.size;
  }

  private cellOf(slot: number): number {
    let cell = this.firstCell(hashOf(this.clients[slot], this.scopeIds[slot]));
    while (this.cells[cell + SLOT] !== slot) cell = this.wrap(cell + CELL);
    return cell;
  }

  private firstCell(hash: number): number {
    return this.wrap(Math.imul(hash, CELL));
  }

  private place(hash: number, slot: number): void {
    let cell = this.firstCell(hash);
    while (this.cells[cell + HASH] !== 0) cell = this.wrap(cell + CELL);
    this.cells[cell + HASH] = hash;
    this.cells[cell + SLOT] = slot;
  }

  private resize(length: number): void {
    const old = this.cells;
    this.cells = new Int32Array(length);
    for (let cell = 0; cell < old.length; cell += CELL) {
      if (old[cell + HASH] !== 0) this.place(old[cell + HASH], old[cell + SLOT]);
    }
  }

  private wrap(cell: number): number {
    return cell & (this.cells.length - 1);
  }
}
