import type { DiscoveryService } from '@nestjs/core';
import { invalid } from '../core/errors.js';
import type { RateLimitStore, StoreCommand, StoreContext, StoreResult } from '../core/store.js';
import { MODULE_PLACE } from './settings.js';

/**
 * `storage: 'database'`: a `TypeOrmStore` on the app's default `DataSource`. TypeORM is optional, so the
 * `DataSource` is found by its token's name, and the store is loaded only once Nest has built that.
 */
export class DefaultDatabaseStore implements RateLimitStore {
  private readonly provider: { readonly instance: unknown };
  private loading: Promise<RateLimitStore> | undefined;
  private store: RateLimitStore | undefined;

  constructor(discovery: DiscoveryService) {
    const provider = discovery
      .getProviders()
      .find(({ token }) => typeof token === 'function' && token.name === 'DataSource');
    if (!provider) {
      const fix =
        'The app has no default TypeORM DataSource. Import TypeOrmModule.forRoot(), or pass ' +
        "new TypeOrmStore(dataSource) from 'nestjs-rate-limits/typeorm'.";
      throw invalid('storage', 'database', MODULE_PLACE, fix);
    }
    this.provider = provider;
  }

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
    return (this.loading ??= import('../stores/sql/index.js').then(
      ({ TypeOrmStore }) => (this.store = new TypeOrmStore(this.provider.instance as never)),
    ));
  }
}
