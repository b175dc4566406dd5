import assert from 'node:assert/strict';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { type MiddlewareConsumer, Module } from '@nestjs/common';
import { type AbstractHttpAdapter, APP_GUARD, NestFactory } from '@nestjs/core';
import { RateLimitModule, RateLimitService } from 'nestjs-rate-limits';
import { assertStatuses, get, NOW_MS, type Setup, test, withApp } from './harness.js';
import { ShopController, UserGuard } from './shop.controller.js';
import { StagesController } from './stages.controller.js';

async function assertRefusal(url: string, policy: string, limit: number, seconds: number): Promise<void> {
  const response = await get(url);
  const names = ['X-RateLimit-Limit', 'X-RateLimit-Remaining', 'X-RateLimit-Reset', 'Retry-After'];
  assert.equal(response.status, 429);
  assert.deepEqual(
    names.map((name) => response.headers.get(name)),
    [limit, 0, NOW_MS / 1000 + seconds, seconds].map(String),
  );
  const body = (await response.json()) as { policy: string; retryAfterSeconds: number };
  assert.deepEqual([body.policy, body.retryAfterSeconds], [policy, seconds]);
}

const CHECKS: Record<string, (url: string) => Promise<void>> = {
  async 'the global limit refuses, with its headers'(url) {
    await assertStatuses(`${url}/products`, [200, 200]);
    await assertRefusal(`${url}/products`, 'default', 2, 60);
  },
  async 'decorators replace and skip the global limit'(url) {
    await assertStatuses(`${url}/search`, [200, 429]);
    await assertStatuses(`${url}/health`, [200, 200, 200]);
  },
  async 'enforce() refuses, with its headers'(url) {
    await assertStatuses(`${url}/sms`, [200]);
    await assertRefusal(`${url}/sms`, 'sms', 1, 600);
  },
  async 'afterGuards sees the user'(url) {
    await assertStatuses(`${url}/orders`, [200, 429], { 'x-user': 'ada' });
    await assertStatuses(`${url}/orders`, [200, 429], { 'x-user': 'bob' });
  },
  async 'a place outlasts an interceptor that gives up on its handler'(url) {
    await assertStatuses(`${url}/export`, [408, 429]);
    await assertStatuses(`${url}/export/finish`, [200]);
    await assertStatuses(`${url}/export`, [408]);
  },
  async 'count keeps only failures'(url) {
    await assertStatuses(`${url}/login/right`, [200, 200, 200]);
    await assertStatuses(`${url}/login/wrong`, [401, 429]);
  },
};

@Module({})
class EnforcingModule {
  constructor(private readonly limits: RateLimitService) {}

  configure(consumer: MiddlewareConsumer): void {
    const enforce = (req: IncomingMessage, res: ServerResponse) =>
      this.limits.enforce({ req }, { maxRequests: 7 }).then(() => res.end());
    consumer.apply(enforce).forRoutes('enforced');
  }
}

/** Declares the HTTP checks for one platform or store. */
export function testHttp(title: string, setup: Setup = {}): void {
  for (const [name, check] of Object.entries(CHECKS)) {
    test(`${title}: ${name}`, () =>
      withApp({ ...setup, controllers: [ShopController, StagesController] }, check));
  }

  test(`${title}: enforce() in middleware writes its headers`, () =>
    withApp({ ...setup, imports: [...(setup.imports ?? []), EnforcingModule] }, async (url) => {
      assert.equal((await get(`${url}/enforced`)).headers.get('X-RateLimit-Limit'), '7');
    }));

  const providers = [...(setup.providers ?? []), { provide: APP_GUARD, useClass: UserGuard }];
  test(`${title}: a limit per IP comes before the root module's guard, and one per user after it`, () =>
    withApp({ ...setup, providers, controllers: [ShopController, StagesController] }, async (url) => {
      await assertStatuses(`${url}/account`, [200, 429], { 'x-user': 'ada' });
      await assertStatuses(`${url}/account`, [200], { 'x-user': 'bob' });
      await assertStatuses(`${url}/account`, [403, 403, 429], { 'x-user': 'stranger' });
    }));
}

@Module({})
class EarlyAnswerModule {
  configure(consumer: MiddlewareConsumer): void {
    consumer.apply((_req: IncomingMessage, res: ServerResponse) => res.end()).forRoutes('early');
  }
}

/** Declares the checks of `edgeLimits` for one platform. */
export function testEdge(title: string, platform: () => AbstractHttpAdapter): void {
  const options = { edgeLimits: { maxRequests: 2, strategy: 'slidingWindow' } } as const;
  async function check(url: string): Promise<void> {
    await assertStatuses(`${url}/nowhere`, [404]);
    await assertStatuses(`${url}/early`, [200, 429]);
  }

  test(`${title}: edgeLimits comes before routing and middleware in a testing module`, () =>
    withApp({ options, platform, imports: [EarlyAnswerModule] }, check));

  test(`${title}: edgeLimits comes before routing and middleware under NestFactory`, async () => {
    @Module({ imports: [EarlyAnswerModule, RateLimitModule.forRoot(options)] })
    class AppModule {}
    const app = await NestFactory.create(AppModule, platform(), { logger: false });
    await app.listen(0, '127.0.0.1');
    await check(await app.getUrl()).finally(() => app.close());
  });
}
