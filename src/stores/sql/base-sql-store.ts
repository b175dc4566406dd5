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
import { Batcher, type TakeQueued } from '../batcher.js';
import { notApplied } from '../failures.js';
import { LONGEST_QUICK_LOG } from '../optimistic/backend.js';
import { retryConflicts } from '../optimistic/conflicts.js';
import { windDown } from '../optimistic/lifecycle.js';
import { OptimisticLoop } from '../optimistic/optimistic-loop.js';
import { TWO_HALVES } from '../optimistic/two-halves.js';
import { Connections } from './connections.js';
import type { Dialect } from './dialects/dialect.js';
import { generic } from './dialects/generic.js';
import { Purger, purgeSome } from './purge.js';
import { tableRecords } from './records.js';
import type { BudgetRows } from './row.js';
import type { Schema } from './schema.js';
import { setUp, type SqlSource } from './set-up.js';
import type { Table } from './table.js';

/** A table that has been set up, and the loop that runs checks on it. */
interface Ready {
  readonly table: Table;
  readonly loop: OptimisticLoop<BudgetRows>;
}

/**
 * Keeps budgets in one table of a SQL database, exactly, however many processes share it. It borrows at most
 * two connections: one for checks, and one for housekeeping, which is the purge and the records. Under load, checks
 * use the second too whenever it is free.
 */
export abstract class BaseSqlStore implements RateLimitStore {
  readonly features: readonly StoreFeature[] = STORE_FEATURES;
  readonly longestQuickLog: number = LONGEST_QUICK_LOG;
  readonly records: RecordStore = tableRecords((work) =>
    this.runHousekeeping(async () => work((await this.ensureReady()).table)),
  );
  private readonly connections: Connections;
  private readonly batcher: Batcher;
  private context = DEFAULT_CONTEXT;
  private purger?: Purger;
  private settingUp?: Promise<Ready>;
  private ready?: Ready;
  private hasSeenTable = false;
  /** The promise of the last housekeeping task that was queued. The next task waits for it. */
  private housekeeping: Promise<unknown> = Promise.resolve();

  /** @internal */
  protected constructor(private readonly source: SqlSource) {
    this.connections = new Connections(source.driver);
    const dialect = (): Dialect => this.ready?.table.dialect ?? generic;
    const timeoutMs = (): number => this.context.timeoutMs;
    this.batcher = new Batcher((commands, takeQueued) => this.runBatch(commands, takeQueued), {
      ...TWO_HALVES,
      get maxInFlight() {
        return dialect().runsTwoBatches ? 2 : 1;
      },
      get maxBatchSize() {
        return dialect().maxBatchSize;
      },
      get timeoutMs() {
        return timeoutMs();
      },
    });
  }

  async open(context: StoreContext): Promise<void> {
    this.start(context);
    this.ready = undefined;
    await this.ensureReady();
  }

  execute(command: StoreCommand): Promise<StoreResult> {
    return this.batcher.submit(command);
  }

  async close(): Promise<void> {
    this.purger?.stop();
    await windDown([this.settingUp, this.housekeeping, this.batcher.drain()], () => this.batcher.running);
    this.connections.close();
  }

  private start(context: StoreContext): void {
    this.context = context;
    this.connections.startWatchdog(context.timeoutMs);
    this.purger?.stop();
    this.purger = new Purger(() => this.runHousekeeping(() => this.purge()), context.warn);
  }

  private runBatch(
    commands: readonly StoreCommand[],
    takeQueued: TakeQueued,
  ): Promise<(StoreResult | Error)[]> {
    if (this.usable) return this.usable.loop.run(commands, takeQueued);
    return this.ensureReady().then(
      ({ loop }) => loop.run(commands, takeQueued),
      (error: unknown) => Promise.reject(notApplied(error)),
    );
  }

  private get usable(): Ready | undefined {
    return this.ready?.table.hasFailed ? undefined : this.ready;
  }

  private async ensureReady(): Promise<Ready> {
    if (!this.purger) this.start(DEFAULT_CONTEXT);
    return this.usable ?? (this.settingUp ??= this.setUp().finally(() => (this.settingUp = undefined)));
  }

  private async setUp(): Promise<Ready> {
    const { warn, timeoutMs } = this.context;
    const table = await setUp(this.source, this.connections, {
      warn,
      onMissing: (schema) => this.reportLoss(schema),
    });
    this.hasSeenTable = true;
    const loop = new OptimisticLoop(table, timeoutMs);
    await retryConflicts(() => loop.readClock());
    return (this.ready = { table, loop });
  }

  private reportLoss({ name }: Schema): void {
    if (!this.hasSeenTable) return;
    this.hasSeenTable = false;
    const { warn, error = warn } = this.context;
    error(`The table ${name} has disappeared. The budgets, blocks and overrides in it were lost.`);
  }

  /**
   * Runs `work` after all earlier housekeeping, so that housekeeping needs only one connection. Conflicts are retried.
   */
  private runHousekeeping<T>(work: () => Promise<T>): Promise<T> {
    const result = this.housekeeping.then(() => retryConflicts(work));
    this.housekeeping = result.catch(() => undefined);
    return result;
  }

  private async purge(): Promise<boolean> {
    // Skip the purge while the table is unusable. That means an outage, which the limiter already reports.
    if (!this.usable) return false;
    const { table, loop } = this.usable;
    const serverMs = await loop.readClock();
    return purgeSome(table, this.context.clock?.() ?? serverMs);
  }
}
