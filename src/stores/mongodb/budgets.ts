import { performance } from 'node:perf_hooks';
import type { StoreContext } from '../../core/store.js';
import type { Backend, Guess, Reading, WriteResult, WriteTerms } from '../optimistic/backend.js';
import { ServerClock } from '../optimistic/server-clock.js';
import { failingUnless, failWrite, isBetween, NEVER_INSERT, writeBulk } from './bulk.js';
import { type Collection, type Document, type MongoDatabase, readServerMs, type Update } from './client.js';
import { BLANK, type Budget, budgetCodec, budgetIn, deleteAtFor } from './document.js';
import { Holds } from './holds.js';
import { PrimaryWatch } from './primary-watch.js';

/** A hold on a document lasts as long as the store timeout, but within these bounds. */
const MIN_HOLD_MS = 500;
const MAX_HOLD_MS = 10_000;
const PROJECTION = { state: 1, purgeAtMs: 1, writtenBy: 1, now: '$$NOW' };
const NO_HOLDER = { $exists: false };

/** The `Backend` of the optimistic loop for a MongoDB collection, with one document for each budget. */
export class Budgets implements Backend<Budget> {
  readonly codec = budgetCodec;
  readonly clock = new ServerClock();
  readonly locks: Holds;
  private readonly primary: PrimaryWatch;

  constructor(
    private readonly db: MongoDatabase,
    private readonly collection: Collection,
    private readonly context: StoreContext,
  ) {
    const holdMs = Math.min(Math.max(Math.ceil(context.timeoutMs), MIN_HOLD_MS), MAX_HOLD_MS);
    this.locks = new Holds(collection, this, holdMs);
    this.primary = new PrimaryWatch(db);
  }

  close(): void {
    this.primary.stop();
    this.locks.close();
  }

  async read(keys: readonly string[]): Promise<Reading<Budget>> {
    const askedAtMs = performance.now();
    const documents = keys.length > 0 ? await this.find(keys) : [];
    const serverMs = documents.length > 0 ? Number(documents[0].now) : await readServerMs(this.db);
    this.clock.observe(serverMs, askedAtMs);
    const found = new Map(keys.map((key) => [key, BLANK]));
    for (const document of documents) found.set(String(document._id), budgetIn(document));
    return { found, serverMs };
  }

  async writeIfUnchanged(
    groups: readonly (readonly Guess<Budget>[])[],
    terms: WriteTerms,
  ): Promise<WriteResult<Budget> | undefined> {
    // MongoDB writes only single documents atomically, so return undefined to have a group of several written under
    // holds.
    if (groups.some((group) => group.length > 1)) return undefined;
    if (this.primary.isMissing) {
      // With no primary known, wait for one with a read first. If that fails, the write was certainly not applied.
      await this.read([]);
      terms.assertAwaited();
    }
    return { missed: new Set(await this.writeEach(groups.flat(), terms).catch(failWrite)) };
  }

  /** Returns the update that stores a budget in its document. */
  store({ state, purgeAtMs }: Budget): { $set: object } {
    return { $set: { state, purgeAtMs, deleteAt: this.deleteAt(purgeAtMs) } };
  }

  /**
   * Returns the TTL index's date for something that ends at `endMs`, converted from the app's clock to the server's.
   */
  deleteAt(endMs: number): Date {
    const { clock } = this.context;
    return deleteAtFor(clock ? endMs - clock() + this.clock.nowMs() : endMs);
  }

  /**
   * Writes each guess conditionally, and resolves to the indexes of those that were wrong, late or on a held document.
   */
  private async writeEach(guesses: readonly Guess<Budget>[], terms: WriteTerms): Promise<readonly number[]> {
    const isInTime = isBetween(terms.fromMs, terms.toMs);
    const [{ key, assumed, next }] = guesses;
    // A single change to an existing document uses `updateOne`, which is markedly faster than a bulk write of one.
    if (guesses.length === 1 && next && isStored(assumed)) {
      const filter = { ...unchangedFrom(key, assumed), $expr: isInTime };
      return (await this.collection.updateOne(filter, this.store(next))).matchedCount > 0 ? [] : [0];
    }
    const updates = guesses.map((guess) => this.upsertIfRight(guess, terms));
    return writeBulk(this.collection, updates, { ordered: false, let: failingUnless(isInTime) });
  }

  private upsertIfRight({ key, assumed, next }: Guess<Budget>, { decidedAtMs }: WriteTerms): Update {
    if (isStored(assumed)) {
      const update = { ...(next && this.store(next)), ...NEVER_INSERT };
      return { filter: unchangedFrom(key, assumed), update, upsert: true };
    }
    const filter = { _id: key, holder: NO_HOLDER, purgeAtMs: { $lte: decidedAtMs } };
    return { filter, update: this.store(next ?? BLANK), upsert: true };
  }

  private find(keys: readonly string[]): Promise<Document[]> {
    // Ask for one more document than can match, so that the server closes the cursor and no second round trip is
    // needed.
    const options = { projection: PROJECTION, batchSize: keys.length + 1 };
    return this.collection.find({ _id: { $in: keys } }, options).toArray();
  }
}

function isStored(budget: Budget | undefined): budget is Budget {
  return budget !== undefined && budget.purgeAtMs !== 0;
}

function unchangedFrom(key: string, { state }: Budget): object {
  return { _id: key, holder: NO_HOLDER, state: { $eq: state } };
}
