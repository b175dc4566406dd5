import { randomInt } from 'node:crypto';
import { ownCopy } from '../../core/own-copy.js';

/** Secret, so that nobody can choose keys that collide. */
const SEED = randomInt(2 ** 31);
const MIN_CELLS = 16;
const HASH = 0;
const SLOT = 1;
const CELL = 2;

/** A client's hash, which is never 0. Its high bits choose a shard, and its low bits a cell of the index. */
export function hashOf(client: string): number {
  let hash = SEED;
  for (let i = 0; i < client.length; i++) {
    hash = Math.imul(hash ^ client.charCodeAt(i), 0x5bd1e995);
    hash ^= hash >>> 15;
  }
  return Math.imul(hash, 0x2c1b3c6d) || 1;
}

/**
 * Numbers clients 0, 1, 2 and so on, with no gaps. It is a hash table with linear probing: choosing a shard
 * has paid for the hash already, and a `Map` would take several cache misses where this takes one.
 */
export class ClientIndex {
  private readonly clients: string[] = [];
  /** Pairs of a hash and a slot. A hash of 0 marks an empty cell. */
  private cells = new Int32Array(MIN_CELLS * CELL);

  get size(): number {
    return this.clients.length;
  }

  /** The client's slot, or -1. */
  find(client: string, hash: number): number {
    const cell = this.cellOf(client, hash);
    return this.cells[cell + HASH] === 0 ? -1 : this.cells[cell + SLOT];
  }

  /** Gives a new client the next slot. */
  add(client: string): number {
    if (this.size * CELL >= this.cells.length * 0.75) this.resize(this.cells.length * 2);
    this.place(hashOf(client), this.size);
    return this.clients.push(ownCopy(client)) - 1;
  }

  /** Forgets the client in a slot. The last client moves into it. */
  remove(slot: number): void {
    const { clients, cells } = this;
    const last = clients[clients.length - 1];
    const gap = this.cellOf(clients[slot], hashOf(clients[slot]));
    if (slot < this.size - 1) cells[this.cellOf(last, hashOf(last)) + SLOT] = slot;
    clients[slot] = last;
    clients.pop();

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
    this.clients.length = this.size;
  }

  /** The client's cell, or else the empty one at which the search ends. */
  private cellOf(client: string, hash: number): number {
    const { cells, clients } = this;
    for (let cell = this.wrap(Math.imul(hash, CELL)); ; cell = this.wrap(cell + CELL)) {
      const found = cells[cell + HASH];
      if (found === 0 || (found === hash && clients[cells[cell + SLOT]] === client)) return cell;
    }
  }

  private place(hash: number, slot: number): void {
    let cell = this.wrap(Math.imul(hash, CELL));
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
