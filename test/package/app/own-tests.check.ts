import assert from 'node:assert/strict';
import { Controller, Get, Injectable, Module, Scope, UseGuards } from '@nestjs/common';
import { Test, type TestingModuleBuilder } from '@nestjs/testing';
import { RateLimit, RateLimitGuard, RateLimitModule } from 'nestjs-rate-limits';
import { assertStatuses, test } from './harness.js';

@Controller()
@UseGuards(RateLimitGuard)
class SearchController {
  @Get()
  @RateLimit(0, 60)
  search(): void {}
}

async function assertUnlimited(builder: TestingModuleBuilder): Promise<void> {
  const app = await (await builder.compile()).createNestApplication().listen(0, '127.0.0.1');
  await assertStatuses(`http://127.0.0.1:${app.address().port}`, [200]).finally(() => app.close());
}

test('a controller can be tested with mocks in place of the module', () =>
  assertUnlimited(Test.createTestingModule({ controllers: [SearchController] }).useMocker(() => ({}))));

test('overriding the guard turns the limits off', () =>
  assertUnlimited(
    Test.createTestingModule({ imports: [RateLimitModule.forRoot()], controllers: [SearchController] })
      .overrideGuard(RateLimitGuard)
      .useValue({ canActivate: () => true }),
  ));

test('options that depend on a request fail start-up', async () => {
  @Injectable({ scope: Scope.REQUEST })
  class Tenant {}
  @Module({ providers: [Tenant], exports: [Tenant] })
  class TenantModule {}
  const limiter = RateLimitModule.forRootAsync({
    imports: [TenantModule],
    inject: [Tenant],
    useFactory: () => ({}),
  });
  const start = async () => (await Test.createTestingModule({ imports: [limiter] }).compile()).init();
  await assert.rejects(start, /request.scoped/i);
});
