import { Controller, Get, UseGuards } from '@nestjs/common';
import { Test, type TestingModuleBuilder } from '@nestjs/testing';
import { RateLimit, RateLimitGuard, RateLimitModule, type RateLimitModuleOptions } from 'nestjs-rate-limits';
import supertest from 'supertest';
import { startService } from '../support/app.js';
import { countingStore } from '../support/observed.js';

@Controller()
class Search {
  @Get('bound') @UseGuards(RateLimitGuard) bound() {}
  @Get('decorated') @RateLimit(0, 60) decorated() {}
  @Get('plain') plain() {}
}

async function statusesUnder(builder: TestingModuleBuilder) {
  const app = (await builder.compile()).createNestApplication();
  await app.listen(0, '127.0.0.1');
  const get = async (path: string) => (await supertest(app.getHttpServer()).get(path)).status;
  return Promise.all(['/bound', '/decorated', '/plain'].map(get)).finally(() => app.close());
}

const withModule = () =>
  Test.createTestingModule({
    imports: [RateLimitModule.forRoot({ maxRequests: 0, edgeLimits: 'default' })],
    controllers: [Search],
  });

it('a controller is not limited with mocks in place of the module', async () => {
  const builder = Test.createTestingModule({ controllers: [Search] }).useMocker(() => ({}));
  expect(await statusesUnder(builder)).toEqual([200, 200, 200]);
});

it('a mocker leaves the module, where it is imported, in force', async () => {
  expect(await statusesUnder(withModule().useMocker(() => ({})))).toEqual([429, 429, 429]);
});

it.each(['overrideProvider', 'overrideGuard'] as const)(
  '%s(RateLimitGuard) turns the limits off',
  async (override) => {
    const mock = { canActivate: () => true };
    const builder = withModule()[override](RateLimitGuard).useValue(mock);
    expect(await statusesUnder(builder)).toEqual([200, 200, 200]);
  },
);

describe('jest.runAllTimers()', () => {
  beforeEach(() => jest.useFakeTimers({ doNotFake: ['nextTick'], timerLimit: 1000 }));
  afterEach(() => jest.useRealTimers());

  it.each<[string, () => RateLimitModuleOptions]>([
    ['with enabled: false', () => ({ enabled: false })],
    ['on memory', () => ({})],
    ['on a shared store', () => ({ storage: countingStore().storage })],
    ['with a place held', () => ({ strategy: 'concurrency' })],
    ['in an outage', () => ({ storage: { execute: () => Promise.reject(new Error('down')) } })],
  ])('returns %s', async (_name, options) => {
    const { service } = await startService({ maxRequests: 1, ...options() });
    await service.consume('ada');
    await service.consume('ada');
    expect(() => jest.runAllTimers()).not.toThrow();
  });
});
