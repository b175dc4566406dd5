// An app on @nestjs/throttler, with no RateLimitModule. It runs as a process of its own until its parent lets go.
import { Controller, Get, Injectable, Module } from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import { SkipThrottle, Throttle, ThrottlerGuard, ThrottlerModule } from '@nestjs/throttler';
import { pgDriver, SqlStore } from 'nestjs-rate-limits/sql';
import { RateLimitThrottlerStorage } from 'nestjs-rate-limits/throttler';
import { Pool } from 'pg';

/** What the parent is sent once the app listens. */
export type Ready = { url: string };

const pool = new Pool({ connectionString: process.env.PACKAGE_POSTGRES_URL });

@Module({ providers: [{ provide: Pool, useValue: pool }], exports: [Pool] })
class DatabaseModule {}

@Injectable()
class UserGuard extends ThrottlerGuard {
  protected override async getTracker(req: Record<string, any>): Promise<string> {
    return req.headers['x-user'];
  }
}

@Controller()
class Routes {
  @Get('both') both() {}
  @Get('login') @Throttle({ hourly: { limit: 1 } }) login() {}
  @Get('daily') @SkipThrottle({ hourly: true }) daily() {}
}

@Module({
  imports: [
    ThrottlerModule.forRootAsync({
      imports: [DatabaseModule],
      inject: [Pool],
      useFactory: (injected: Pool) => ({
        throttlers: [
          { name: 'hourly', ttl: 3_600_000, limit: 5 },
          { name: 'daily', ttl: 86_400_000, limit: 8 },
        ],
        storage: new RateLimitThrottlerStorage({
          storage: new SqlStore(pgDriver(injected), { tableName: process.argv[2] }),
          // With 'deny', counting in memory cannot stand in for a broken store.
          onStoreError: 'deny',
          storeTimeoutMs: 30_000,
        }),
      }),
    }),
  ],
  controllers: [Routes],
  providers: [{ provide: APP_GUARD, useClass: UserGuard }],
})
class AppModule {}

void NestFactory.create(AppModule, { logger: ['error'] }).then(async (app) => {
  await app.listen(0, '127.0.0.1');
  process.once('disconnect', () => void app.close().then(() => pool.end()));
  process.send!({ url: await app.getUrl() } satisfies Ready);
});
