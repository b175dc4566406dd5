import { type DynamicModule, Inject, Module, type OnApplicationShutdown, Optional } from '@nestjs/common';
import { TypeOrmModule, type TypeOrmModuleOptions } from '@nestjs/typeorm';
import { Redis } from 'ioredis';
import { MongoClient } from 'mongodb';
import { MongoStore } from 'nestjs-rate-limits/mongodb';
import { RedisStore } from 'nestjs-rate-limits/redis';

/** The injection token of the limiter's `storage` option. */
export const STORAGE = Symbol('storage');

/** Connects to the store that a URL names. */
@Module({})
export class StorageModule implements OnApplicationShutdown {
  constructor(
    @Optional() @Inject(Redis) private readonly redis?: Redis,
    @Optional() @Inject(MongoClient) private readonly mongo?: MongoClient,
  ) {}

  static forUrl(url?: string): DynamicModule {
    if (!url) return database({ type: 'sqljs' });
    if (/^postgres(ql)?:/.test(url)) return database({ type: 'postgres', url });
    if (url.startsWith('mysql:')) return database({ type: 'mysql', url });
    if (url.startsWith('mariadb:')) return database({ type: 'mariadb', url });
    if (/^rediss?:/.test(url)) return redis(url);
    if (/^mongodb(\+srv)?:/.test(url)) return mongodb(url);
    throw new Error('STORE_URL must start with postgres://, mysql://, mariadb://, mongodb:// or redis://.');
  }

  async onApplicationShutdown(): Promise<void> {
    this.redis?.disconnect();
    await this.mongo?.close();
  }
}

function database(options: TypeOrmModuleOptions): DynamicModule {
  return {
    module: StorageModule,
    imports: [TypeOrmModule.forRoot(options)],
    providers: [{ provide: STORAGE, useValue: 'database' }],
    exports: [STORAGE],
  };
}

function mongodb(url: string): DynamicModule {
  return {
    module: StorageModule,
    providers: [
      { provide: MongoClient, useFactory: () => new MongoClient(url) },
      {
        provide: STORAGE,
        inject: [MongoClient],
        useFactory: (client: MongoClient) => new MongoStore(client.db()),
      },
    ],
    exports: [STORAGE],
  };
}

function redis(url: string): DynamicModule {
  return {
    module: StorageModule,
    providers: [
      // The limiter logs an outage once. Without a listener, ioredis would print every reconnection.
      { provide: Redis, useFactory: () => new Redis(url).on('error', () => {}) },
      { provide: STORAGE, inject: [Redis], useFactory: (client: Redis) => new RedisStore(client) },
    ],
    exports: [STORAGE],
  };
}
