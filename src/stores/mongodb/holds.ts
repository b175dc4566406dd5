import { randomUUID } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { setTimeout as delay } from 'node:timers/promises';
import { StoreUnavailableError } from '../../core/errors.js';
import type { Guess, Locks, Reading } from '../optimistic/backend.js';
import { ConflictError, LockTimeoutError } from '../optimistic/conflicts.js';
import type { Budgets } from './budgets.js';
import { onlyBetween, writeBulk } from './bulk.js';
import type { Collection } from './client.js';
import { BLANK, type Budget, deleteAtFor } from './document.js';

const MAX_POLL_MS = 4;

/** Ends the hold on a document, as part of an update. */
export const RELEASE = { $unset: { holder: '', heldUntilMs: '' } };

/** The `heldUntilMs` of a document that nobody holds at this time. */
export const freeAt = (serverMs: number): object => ({ $not: { $gt: serverMs } });

/**
 * Locks for a server that may have no transactions. A hold is a mark on a document, which other writers respect
 * until it lapses. Exactness does not rest on that time: any other write removes the mark, and the holder
 * writes only where its mark still is.
 */
export class Holds implements Locks<Budget> {
  readonly areCheap = false;

  constructor(
    private readonly collection: Collection,
    private readonly budgets: Pick<Budgets, 'read' | 'store' | 'clock'>,
    private readonly holdMs: number,
  ) {}

  async update(
    keys: readonly string[],
    lockWaitMs: number,
    decide: (reading: Reading<Budget>) => readonly Guess<Budget>[],
  ): Promise<void> {
    const holder = randomUUID();
    const heldUntilMs = this.budgets.clock.nowMs() + this.holdMs;
    await this.take(keys, { holder, heldUntilMs }, lockWaitMs);
    const guesses = decide(await this.budgets.read(keys));
    const nextByKey = new Map(guesses.map(({ key, next }) => [key, next]));
    const updates = keys.map((_id) => {
      const next = nextByKey.get(_id);
      return { filter: { _id, holder }, update: next ? this.budgets.store(next) : RELEASE };
    });
    const terms = { ordered: false, let: onlyBetween(0, heldUntilMs) };
    const { matchedCount } = await writeBulk(this.collection, updates, terms);
    if (matchedCount === 0) throw new ConflictError('the hold on these budgets lapsed');
    // What was written stays charged, and admits nobody. Deciding it again could give a refund twice.
    if (matchedCount < keys.length)
      throw new StoreUnavailableError('the hold on some budgets lapsed before they were written');
  }

  async findLocked(keys: readonly string[]): Promise<Map<string, string>> {
    const filter = { _id: { $in: keys }, heldUntilMs: { $gt: this.budgets.clock.nowMs() } };
    const held = await this.collection.find(filter, { projection: { holder: 1 } }).toArray();
    return new Map(held.map(({ _id, holder }) => [String(_id), String(holder)]));
  }

  /** Marks the documents in key order, and stops at one that is held, so that no two processes deadlock. */
  private async take(
    keys: readonly string[],
    hold: { holder: string; heldUntilMs: number },
    lockWaitMs: number,
  ): Promise<void> {
    const deadlineMs = performance.now() + lockWaitMs;
    const update = { $set: hold, $max: { deleteAt: deleteAtFor(hold.heldUntilMs) }, $setOnInsert: BLANK };
    for (let taken = 0; ; await delay(Math.random() * MAX_POLL_MS)) {
      const heldUntilMs = freeAt(this.budgets.clock.nowMs());
      const updates = keys
        .slice(taken)
        .map((_id) => ({ filter: { _id, heldUntilMs }, update, upsert: true }));
      const { unmet } = await writeBulk(this.collection, updates, { ordered: true });
      if (unmet.length === 0) return;
      taken += unmet[0];
      if (performance.now() < deadlineMs) continue;
      await this.release(keys.slice(0, taken), hold.holder);
      throw new LockTimeoutError('another process holds a budget');
    }
  }

  private async release(keys: readonly string[], holder: string): Promise<void> {
    const updates = keys.map((_id) => ({ filter: { _id, holder }, update: RELEASE }));
    if (updates.length > 0) await writeBulk(this.collection, updates, { ordered: false });
  }
}
