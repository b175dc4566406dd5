import { randomUUID } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { setTimeout as delay } from 'node:timers/promises';
import { UnconfirmedWriteError } from '../failures.js';
import type { Guess, Locks, LockTerms, Reading } from '../optimistic/backend.js';
import { LockTimeoutError } from '../optimistic/conflicts.js';
import type { ServerClock } from '../optimistic/server-clock.js';
import { failingUnless, isBetween, isRefusal, NEVER_INSERT, writeBulk } from './bulk.js';
import type { Collection } from './client.js';
import { type Budget, budgetIn } from './document.js';
import { type Claim, claimIfOldest, type Hold, holdIfFree, holdOrClaim, RELEASE } from './hold-updates.js';

/** The part of `Budgets` that `Holds` uses. Importing that class would make an import cycle. */
interface Documents {
  readonly clock: ServerClock;
  read(keys: readonly string[]): Promise<Reading<Budget>>;
  store(budget: Budget): { $set: object };
}

const MAX_POLL_MS = 4;
/** The pause between attempts to reach a server that failed during a write. */
const RECOVERY_PAUSE_MS = 100;
/** A claim lasts as long as this many attempts to take the hold, so that the claim of a dead process soon lapses. */
const CLAIM_ATTEMPTS = 4;
/** A hold that has not been renewed for this share of its duration is assumed to belong to a stalled process. */
const STALLED_SHARE = 1 / 4;
/** The write concern for holds, which waits for no disk or replica. If a crash loses a hold, its write simply fails. */
const NOT_DURABLE = { writeConcern: { w: 1, journal: false } };

/**
 * Implements locks without transactions. A process takes a hold by writing its id into a document's `holder`, which
 * keeps other writers out. Once a hold has lapsed, another process may replace it. That cannot break exactness, because
 * a process writes only to documents whose `holder` is still its own.
 */
export class Holds implements Locks<Budget> {
  private isClosed = false;

  constructor(
    private readonly collection: Collection,
    private readonly budgets: Documents,
    private readonly holdMs: number,
  ) {}

  async update(
    keys: readonly string[],
    lockTerms: LockTerms,
    decide: (reading: Reading<Budget>) => readonly Guess<Budget>[],
  ): Promise<readonly string[]> {
    const holder = randomUUID();
    const { heldUntilMs, reading } = await this.take(keys, holder, lockTerms);
    const nextByKey = new Map(decide(reading).map(({ key, next }) => [key, next]));
    const updates = keys.map((_id) => {
      const next = nextByKey.get(_id);
      const $set = { ...(next && this.budgets.store(next).$set), writtenBy: holder };
      return { filter: { _id, holder }, update: { $set, ...RELEASE, ...NEVER_INSERT }, upsert: true };
    });
    // Write in order, which stops at the first document whose hold was lost. The written ones are then a prefix of
    // `keys`.
    const terms = { ordered: true, let: failingUnless(isBetween(0, heldUntilMs)) };
    let unmet: readonly number[];
    try {
      unmet = await writeBulk(this.collection, updates, terms);
    } catch (error) {
      if (isRefusal(error)) throw error;
      const unwritten = await this.findUnwritten(keys, holder, reading);
      if (!unwritten) throw new UnconfirmedWriteError(error);
      return unwritten;
    }
    if (unmet.length === 0) return [];
    // Read back what was written, because `mongos` can report a retried write as late although its first attempt was
    // applied.
    return (await this.findUnwritten(keys, holder, reading)) ?? keys.slice(unmet[0]);
  }

  /** Makes `findUnwritten` stop retrying a server that failed during a write. */
  close(): void {
    this.isClosed = true;
  }

  async findLocked(keys: readonly string[]): Promise<Map<string, string>> {
    const nowMs = this.budgets.clock.nowMs();
    const stalled = { heldAtMs: { $lte: nowMs - this.holdMs * STALLED_SHARE }, heldUntilMs: { $gt: nowMs } };
    const held = await this.collection
      .find({ _id: { $in: keys }, ...stalled }, { projection: { holder: 1 } })
      .toArray();
    return new Map(held.map(({ _id, holder }) => [String(_id), String(holder)]));
  }

  /**
   * Returns the keys that a failed write did not reach, retrying until the server answers. It returns undefined if that
   * cannot be told, as when another holder has since written the document in question.
   */
  private async findUnwritten(
    keys: readonly string[],
    holder: string,
    before: Reading<Budget>,
  ): Promise<readonly string[] | undefined> {
    while (!this.isClosed) {
      try {
        // Release the holds first, so that a write which is still on its way can no longer change anything.
        await this.release(keys, holder, {});
        const { found } = await this.budgets.read(keys);
        const writers = keys.map((key) => found.get(key)!.writtenBy);
        const writtenCount = writers.lastIndexOf(holder) + 1;
        if (writtenCount === keys.length) return [];
        const isUntouched = writers[writtenCount] === before.found.get(keys[writtenCount])!.writtenBy;
        return isUntouched ? keys.slice(writtenCount) : undefined;
      } catch (error) {
        if (isRefusal(error)) break;
        await delay(RECOVERY_PAUSE_MS, undefined, { ref: false });
      }
    }
    return undefined;
  }

  private async release(keys: readonly string[], holder: string, options: object): Promise<void> {
    const updates = keys.map((_id) => ({ filter: { _id, holder }, update: RELEASE }));
    await writeBulk(this.collection, updates, { ordered: false, ...options });
  }

  /**
   * Takes a hold on every document, and reads them. It goes in key order and waits at the first that is held, so that
   * no two processes deadlock. While waiting it leaves a claim there, so that the longest waiter goes next.
   */
  private async take(
    keys: readonly string[],
    holder: string,
    { lockWaitMs, sinceMs }: LockTerms,
  ): Promise<{ heldUntilMs: number; reading: Reading<Budget> }> {
    const { clock } = this.budgets;
    const deadlineMs = performance.now() + lockWaitMs;
    const claimedAtMs = clock.nowMs() - Math.round(performance.now() - sinceMs);
    let awaitedKey: string | undefined;
    let lastAttemptAtMs = clock.nowMs();
    do {
      const nowMs = clock.nowMs();
      // Each attempt renews the holds that it already has, which shows other processes that this one has not stalled.
      const hold = { holder, heldAtMs: nowMs, heldUntilMs: nowMs + this.holdMs };
      const attemptMs = Math.max(nowMs - lastAttemptAtMs, MAX_POLL_MS);
      const claim = { claimedAtMs, claimedUntilMs: nowMs + CLAIM_ATTEMPTS * attemptMs };
      lastAttemptAtMs = nowMs;
      const result =
        awaitedKey && keys.length === 1
          ? await this.holdAndRead(awaitedKey, hold, claim)
          : await this.holdThenRead(keys, hold, claim, awaitedKey);
      if (typeof result === 'object') return { heldUntilMs: hold.heldUntilMs, reading: result };
      awaitedKey = result;
      await delay(Math.random() * MAX_POLL_MS);
    } while (performance.now() < deadlineMs);
    await this.release(keys, holder, NOT_DURABLE);
    throw new LockTimeoutError('another process holds a budget');
  }

  /** Tries to hold all the documents, and then reads them. If one is not free, it resolves to that key instead. */
  private async holdThenRead(
    keys: readonly string[],
    hold: Hold,
    claim: Claim,
    awaitedKey: string | undefined,
  ): Promise<Reading<Budget> | string> {
    const claims = awaitedKey ? [claimIfOldest(awaitedKey, claim, hold.heldAtMs)] : [];
    const holds = keys.map((key) => holdIfFree(key, hold, claim.claimedAtMs, hold.heldAtMs));
    const unmet = await writeBulk(this.collection, [...claims, ...holds], { ordered: true, ...NOT_DURABLE });
    return unmet.length === 0 ? this.budgets.read(keys) : keys[unmet[0] - claims.length];
  }

  /** Does what `holdThenRead` does for a single document in one round trip, which shortens others' waits by a third. */
  private async holdAndRead(key: string, hold: Hold, claim: Claim): Promise<Reading<Budget> | string> {
    const options = { returnDocument: 'after', includeResultMetadata: true, ...NOT_DURABLE };
    const update = holdOrClaim(hold, claim, hold.heldAtMs);
    const { value: document } = await this.collection.findOneAndUpdate({ _id: key }, update, options);
    if (!document) return this.holdThenRead([key], hold, claim, undefined);
    if (document.holder !== hold.holder) return key;
    return { found: new Map([[key, budgetIn(document)]]), serverMs: this.budgets.clock.nowMs() };
  }
}
