import { randomUUID } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { setTimeout as delay } from 'node:timers/promises';
import { StoreUnavailableError } from '../../core/errors.js';
import type { Guess, Locks, Reading } from '../optimistic/backend.js';
import { ConflictError, LockTimeoutError } from '../optimistic/conflicts.js';
import type { Budgets } from './budgets.js';
import { failingUnless, isBetween, writeBulk } from './bulk.js';
import type { Collection } from './client.js';
import { BLANK, type Budget, deleteAtFor } from './document.js';

interface Hold {
  readonly holder: string;
  readonly heldAtMs: number;
  readonly heldUntilMs: number;
}

const MAX_POLL_MS = 4;
/** How often a process that waits marks afresh what it already holds, in the course of its wait. */
const WAIT_ROUNDS = 8;
/** A mark that has stood for this share of its time is that of a process that has stalled. */
const STALLED_SHARE = 1 / 4;
/** If a crash or failover loses a mark, the holder's write finds none. So no mark waits for a disk or a replica. */
const NOT_DURABLE = { writeConcern: { w: 1, journal: false } };

/** Ends the hold on a document, as part of an update. */
const RELEASE = { $unset: { holder: '', heldAtMs: '', heldUntilMs: '' } };

/**
 * Locks for a server that may have no transactions. A hold is a mark on a document, which keeps other writers
 * out. Once it has lapsed, another process may put its own in its place. Exactness does not rest on that time,
 * since the holder writes only where its mark still is.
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
    const heldUntilMs = await this.take(keys, holder, lockWaitMs);
    const guesses = decide(await this.budgets.read(keys));
    const nextByKey = new Map(guesses.map(({ key, next }) => [key, next]));
    const updates = keys.map((_id) => {
      const next = nextByKey.get(_id);
      return { filter: { _id, holder }, update: { ...(next && this.budgets.store(next)), ...RELEASE } };
    });
    const terms = { ordered: false, let: failingUnless(isBetween(0, heldUntilMs)) };
    const { matchedCount } = await writeBulk(this.collection, updates, terms);
    if (matchedCount === 0) throw new ConflictError('the hold on these budgets lapsed');
    // What was written stays charged, and admits nobody. Deciding it again could give a refund twice.
    if (matchedCount < keys.length)
      throw new StoreUnavailableError('the hold on some budgets lapsed before they were written');
  }

  async findLocked(keys: readonly string[]): Promise<Map<string, string>> {
    const nowMs = this.budgets.clock.nowMs();
    const stalled = { heldAtMs: { $lte: nowMs - this.holdMs * STALLED_SHARE }, heldUntilMs: { $gt: nowMs } };
    const held = await this.collection
      .find({ _id: { $in: keys }, ...stalled }, { projection: { holder: 1 } })
      .toArray();
    return new Map(held.map(({ _id, holder }) => [String(_id), String(holder)]));
  }

  /** Holds all of the documents, and resolves to when that lapses. */
  private async take(keys: readonly string[], holder: string, lockWaitMs: number): Promise<number> {
    const deadlineMs = performance.now() + lockWaitMs;
    // Marking afresh while it waits shows other processes that this one has not died with its holds.
    do {
      const heldAtMs = this.budgets.clock.nowMs();
      const hold = { holder, heldAtMs, heldUntilMs: heldAtMs + this.holdMs };
      if (await this.mark(keys, hold, lockWaitMs / WAIT_ROUNDS)) return hold.heldUntilMs;
    } while (performance.now() < deadlineMs);
    const updates = keys.map((_id) => ({ filter: { _id, holder }, update: RELEASE }));
    await writeBulk(this.collection, updates, { ordered: false, ...NOT_DURABLE });
    throw new LockTimeoutError('another process holds a budget');
  }

  /** Marks the documents in key order, and waits at one that is held, so that no two processes deadlock. */
  private async mark(keys: readonly string[], hold: Hold, waitMs: number): Promise<boolean> {
    const deadlineMs = performance.now() + waitMs;
    const update = { $set: hold, $max: { deleteAt: deleteAtFor(hold.heldUntilMs) }, $setOnInsert: BLANK };
    let left = keys;
    do {
      const $or = [{ heldUntilMs: { $not: { $gt: this.budgets.clock.nowMs() } } }, { holder: hold.holder }];
      const updates = left.map((_id) => ({ filter: { _id, $or }, update, upsert: true }));
      const { unmet } = await writeBulk(this.collection, updates, { ordered: true, ...NOT_DURABLE });
      if (unmet.length === 0) return true;
      left = left.slice(unmet[0]);
      await delay(Math.random() * MAX_POLL_MS);
    } while (performance.now() < deadlineMs);
    return false;
  }
}
