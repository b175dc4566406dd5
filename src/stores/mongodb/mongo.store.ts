import { describeError } from '../../core/errors.js';
import { parseOptions, type Parsers } from '../../core/options.js';
import type { RecordStore } from '../../core/records.js';
import {
  DEFAULT_CONTEXT,
  type RateLimitStore,
  STORE_FEATURES,
  type StoreCommand,
  type StoreContext,
  type StoreFeature,
  type StoreResult,
} from '../../core/store.js';
import { Batcher } from '../batcher.js';
import { LONGEST_QUICK_LOG } from '../optimistic/backend.js';
import { windDown } from '../optimistic/lifecycle.js';
import { OptimisticLoop } from '../optimistic/optimistic-loop.js';
import { TWO_HALVES } from '../optimistic/two-halves.js';
import { Budgets } from './budgets.js';
import { type Collection, collectionOf, type MongoDatabase, LOCATION } from './client.js';
import type { Budget } from './document.js';
import { collectionRecords } from './records.js';

/** Options of `MongoStore`. */
export interface MongoStoreOptions {
  /** The name of the collection that holds the budgets. Default: `rate_limits`. */
  readonly collectionName?: string;
}

const PARSERS: Parsers<MongoStoreOptions> = {
  collectionName: (value, reject) =>
    typeof value === 'string' && /^(?!system\.)\w([\w.-]{0,118}\w)?$/.test(value) && !value.includes('..')
      ? value
      : reject('Use up to 120 letters, digits and _, with - or . between them, and no "system." in front.'),
};

const MAX_BATCH_SIZE = 256;
const UPKEEP_INTERVAL_MS = 10_000;
/**
 * The errors that mean the TTL index cannot be created: BadValue (from Cosmos DB), Unauthorized, CannotCreateIndex,
 * IndexOptionsConflict and CommandNotSupported. They only cause a warning, because checks work without the index.
 */
const INDEX_REFUSALS: readonly unknown[] = [2, 13, 67, 85, 115];

/** The parts of the store that are created when it opens, because they depend on the `StoreContext`. */
interface Started {
  readonly context: StoreContext;
  readonly budgets: Budgets;
  readonly loop: OptimisticLoop<Budget>;
  readonly batcher: Batcher;
  readonly upkeep: NodeJS.Timeout;
}

/**
 * Keeps budgets in one collection of MongoDB 5 or later, however many processes share it. It needs no replica
 * set, and never uses a transaction or a session of the app's.
 */
export class MongoStore implements RateLimitStore {
  readonly features: readonly StoreFeature[] = STORE_FEATURES;
  readonly longestQuickLog: number = LONGEST_QUICK_LOG;
  readonly records: RecordStore;
  private readonly collection: Collection;
  private started?: Started;
  /**
   * The promise of the last record or upkeep task that was queued. They run in sequence, to use only one connection.
   */
  private housekeeping: Promise<unknown> = Promise.resolve();
  private isUpkeepWaiting = false;
  private wasIndexRefused = false;

  constructor(
    private readonly db: MongoDatabase,
    options: MongoStoreOptions = {},
  ) {
    const { collectionName = 'rate_limits' } = parseOptions(PARSERS, options, LOCATION);
    this.collection = collectionOf(db, collectionName);
    this.records = collectionRecords(this.collection, (work) =>
      this.runHousekeeping(async ({ budgets, loop }) => {
        if (!budgets.clock.isKnown) await loop.readClock();
        return work(budgets);
      }),
    );
  }

  async open(context: StoreContext): Promise<void> {
    this.start(context);
    await this.runUpkeep();
  }

  execute(command: StoreCommand): Promise<StoreResult> {
    return (this.started ?? this.start(DEFAULT_CONTEXT)).batcher.submit(command);
  }

  async close(): Promise<void> {
    clearInterval(this.started?.upkeep);
    await windDown(
      [this.housekeeping, this.started?.batcher.drain()],
      () => this.started?.batcher.running ?? [],
    );
    this.started?.budgets.close();
  }

  private start(context: StoreContext): Started {
    clearInterval(this.started?.upkeep);
    this.started?.budgets.close();
    const { timeoutMs } = context;
    const budgets = new Budgets(this.db, this.collection, context);
    const loop = new OptimisticLoop(budgets, timeoutMs);
    const batcher = new Batcher((commands, takeQueued) => loop.run(commands, takeQueued), {
      ...TWO_HALVES,
      maxInFlight: 2,
      maxBatchSize: MAX_BATCH_SIZE,
      timeoutMs,
    });
    // Ignore a failed upkeep. It fails only in an outage, which the limiter already reports.
    const upkeep = setInterval(
      () => void this.runUpkeep().catch(() => undefined),
      UPKEEP_INTERVAL_MS,
    ).unref();
    return (this.started = { context, budgets, loop, batcher, upkeep });
  }

  /**
   * Reads the server's clock again, because clocks drift, and recreates the TTL index in case the collection was
   * dropped.
   */
  private async runUpkeep(): Promise<void> {
    if (this.isUpkeepWaiting) return;
    this.isUpkeepWaiting = true;
    await this.runHousekeeping(async ({ loop, context }) => {
      this.isUpkeepWaiting = false;
      await loop.readClock();
      if (!this.wasIndexRefused) await this.ensureIndex(context);
    });
  }

  private async ensureIndex({ warn }: StoreContext): Promise<void> {
    try {
      await this.collection.createIndex({ deleteAt: 1 }, { expireAfterSeconds: 0 });
    } catch (error) {
      if (!INDEX_REFUSALS.includes(Object(error).code)) throw error;
      this.wasIndexRefused = true;
      warn(
        `Expired rate limits are deleted only if their collection has the index { deleteAt: 1 } with expireAfterSeconds: 0, which could not be created: ${describeError(error)}`,
      );
    }
  }

  private runHousekeeping<T>(work: (started: Started) => Promise<T>): Promise<T> {
    const result = this.housekeeping.then(() => work(this.started ?? this.start(DEFAULT_CONTEXT)));
    this.housekeeping = result.catch(() => undefined);
    return result;
  }
}
