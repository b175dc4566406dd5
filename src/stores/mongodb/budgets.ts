import { performance } from 'node:perf_hooks';
import type { StoreContext } from '../../core/store.js';
import type { Backend, Guess, Reading, WriteResult, WriteTerms } from '../optimistic/backend.js';
import { ServerClock } from '../optimistic/server-clock.js';
import { failingUnless, failWrite, isBetween, NEVER_INSERT, writeBulk } from './bulk.js';
import { type Collection, type Document, type MongoDatabase, readServerMs, type Update } from './client.js';
import { BLANK, type Budget, budgetCodec, budgetIn, deleteAtFor } from './document.js';
import { Holds } from './holds.js';
import { PrimaryWatch } from './primary-watch.js';

/** A hold lasts as long as a caller waits, within these bounds. */
const MIN_HOLD_MS = 500;
const MAX_HOLD_MS = 10_000;
const PROJECTION = { state: 1, purgeAtMs: 1, writtenBy: 1, now: '$$NOW' };
const NO_HOLDER = { $exists: false };

/** The budgets of a collection, one document each, as the backend of the optimistic loop. */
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
    // Only one document is written atomically. Budgets that stand or fall together are held first.
    if (groups.some((group) => group.length > 1)) return undefined;
    if (this.primary.isMissing) {
      // A read waits for the server in the write's place. If that fails, nothing can have been applied.
      await this.read([]);
      terms.assertAwaited();
    }
    return { missed: new Set(await this.writeEach(groups.flat(), terms).catch(failWrite)) };
  }

  /** The update that stores a budget. */
  store({ state, purgeAtMs }: Budget): { $set: object } {
    return { $set: { state, purgeAtMs, deleteAt: this.deleteAt(purgeAtMs) } };
  }

  /** The TTL index goes by the server's clock, and `endMs` is by the app's if it has one. */
  deleteAt(endMs: number): Date {
    const { clock } = this.context;
    return deleteAtFor(clock ? endMs - clock() + this.clock.nowMs() : endMs);
  }

  /** Resolves to the indexes of the guesses that were wrong or late, or whose document has a holder. */
  private async writeEach(guesses: readonly Guess<Budget>[], terms: WriteTerms): Promise<readonly number[]> {
    const isInTime = isBetween(terms.fromMs, terms.toMs);
    const [{ key, assumed, next }] = guesses;
    // All that a quiet server sends. It takes markedly less time than a bulk write of one.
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
    // With room for one more, the server sees that it has sent them all, and no second round trip asks.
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
