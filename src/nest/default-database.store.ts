import type { Type } from '@nestjs/common';
import type { DiscoveryService } from '@nestjs/core';
import { invalid } from '../core/errors.js';
import type { RecordStore } from '../core/records.js';
import { STORE_FEATURES, type StoreFeature } from '../core/store.js';
import type { RateLimitStore, StoreCommand, StoreContext, StoreResult } from '../core/store.js';
import { LONGEST_QUICK_LOG } from '../stores/optimistic/backend.js';
import { loadTypeOrm } from './optional-peers.js';
import { MODULE_LOCATION } from './settings.js';

const MONGODB_FIX =
  "The default DataSource is of type mongodb, which is not SQL. Use MongoStore from 'nestjs-rate-limits/mongodb', " +
  'as in new MongoStore(dataSource.mongoManager.mongoQueryRunner.databaseConnection.db()).';
const NO_SOURCE_FIX =
  'The app has no default TypeORM DataSource. Import TypeOrmModule.forRoot(), or pass new TypeOrmStore(dataSource) ' +
  "from 'nestjs-rate-limits/typeorm'. With no TypeORM, use SqlStore from 'nestjs-rate-limits/sql'.";

/** The properties by which a TypeORM `DataSource` is recognised without importing TypeORM. */
interface Candidate {
  readonly '@instanceof'?: symbol;
  readonly options: { readonly type: string };
}

/**
 * The store behind `storage: 'database'`: a `TypeOrmStore` on the app's default `DataSource`. TypeORM is optional, so
 * the `DataSource` is found by its `@instanceof` property, and the store's code is loaded on first use.
 */
export class DefaultDatabaseStore implements RateLimitStore {
  readonly features: readonly StoreFeature[] = STORE_FEATURES;
  readonly longestQuickLog: number = LONGEST_QUICK_LOG;
  readonly records: RecordStore = {
    put: async (collection, record) => (await this.load()).records!.put(collection, record),
    remove: async (collection, id) => (await this.load()).records!.remove(collection, id),
    list: async (collection) => (await this.load()).records!.list(collection),
  };

  private loading: Promise<RateLimitStore> | undefined;
  private store: RateLimitStore | undefined;

  constructor(private readonly discovery: DiscoveryService) {}

  async open(context: StoreContext): Promise<void> {
    await (await this.load()).open?.(context);
  }

  execute(command: StoreCommand): Promise<StoreResult> {
    return this.store?.execute(command) ?? this.load().then((store) => store.execute(command));
  }

  async close(): Promise<void> {
    await this.store?.close?.();
  }

  private load(): Promise<RateLimitStore> {
    return (this.loading ??= this.createStore().catch((error: unknown) => {
      // Forget the failure, so that the next call tries again. A check during start-up can come before the DataSource
      // exists.
      this.loading = undefined;
      throw error;
    }));
  }

  private async createStore(): Promise<RateLimitStore> {
    const dataSource = this.findDataSource();
    const { DefaultTypeOrmStore } = await import('../stores/typeorm/typeorm.source.js');
    return (this.store = new DefaultTypeOrmStore(await loadTypeOrm(), dataSource as never));
  }

  private findDataSource(): Candidate {
    const dataSource = this.discovery
      .getProviders()
      .filter(({ token, instance }) => isBaseClass(token) && instance instanceof token)
      .map(({ instance }) => instance as Candidate | null)
      .find((instance) => instance?.['@instanceof'] === Symbol.for('DataSource'));
    if (dataSource && dataSource.options.type !== 'mongodb') return dataSource;

    throw invalid('storage', 'database', MODULE_LOCATION, dataSource ? MONGODB_FIX : NO_SOURCE_FIX);
  }
}

/**
 * Whether a provider's token is a class that extends no other. The default `DataSource` has TypeORM's own class as its
 * token, whose name a minifier may change. A subclass as token stands for another data source.
 */
function isBaseClass(token: unknown): token is Type {
  return typeof token === 'function' && !Object.getPrototypeOf(token).prototype;
}
