import { Controller, Get, Injectable, Module } from '@nestjs/common';
import { byHeader, RateLimit, RateLimitModule, SkipRateLimit } from 'nestjs-rate-limits';
import { startService } from '../support/app.js';

function controllerWith(...decorators: MethodDecorator[]) {
  @Controller()
  class Orders {
    @Get() list() {}
  }
  Reflect.decorate(
    decorators,
    Orders.prototype,
    'list',
    Object.getOwnPropertyDescriptor(Orders.prototype, 'list'),
  );
  return { controllers: [Orders] };
}

describe('start-up fails with the option, the value, the place and the fix', () => {
  it.each([
    [
      { maxRequests: -1 },
      /maxRequests: -1 in RateLimitModule.forRoot\(\)\. Use a whole number from 0 to 1000000000/,
    ],
    [{ maxRequests: 1.5 }, /maxRequests: 1.5 .* whole number/],
    [{ maxRequests: 'many' }, /maxRequests: 'many' .* whole number/],
    [{ maxRequests: NaN }, /maxRequests: NaN .* whole number/],
    [{ maxRequests: null }, /maxRequests: null .* whole number/],
    [{ maxRequests: 1e9 + 1, strategy: 'tokenBucket' }, /maxRequests: 1000000001 /],
    [{ maxRequests: 2 ** 53 }, /maxRequests: 9007199254740992 /],
    [{ maxRequests: 100_001, strategy: 'slidingWindow' }, /100001 .* at most 100000, or another strategy/],
    [{ windowSeconds: 0 }, /windowSeconds: 0 .* from 0.001/],
    [{ windowSeconds: '1m' }, /windowSeconds: '1m' .* Write 60: it is a number of seconds/],
    [{ windowSeconds: 367 * 86_400 }, /windowSeconds: 31708800 .* \(366 days\)/],
    [{ strategy: 'sliding' }, /strategy: 'sliding' .* 'fixedWindow', 'slidingWindow', 'tokenBucket'/],
    [{ ttl: 60_000 }, /Unknown option ttl: 60000 .* windowSeconds, which is in seconds/],
    [{ limit: 10 }, /Unknown option limit: 10 .* Use maxRequests/],
    [{ maxRequest: 10 }, /Unknown option maxRequest: 10 .* The options are maxRequests, /],
    [{ keyFunction: 'x-api-key' }, /keyFunction: 'x-api-key' .* Use a function/],
    [{ policies: { login: { cost: -1 } } }, /cost: -1 in policies.login of RateLimitModule/],
    [{ policies: { default: {} } }, /'default' .* top level/],
    [{ limits: ['brust'], policies: { burst: {} } }, /Unknown policy "brust" in limits .* default, burst/],
    [{ trustProxy: ['10.0.0.0/99'] }, /trustProxy: \[ '10.0.0.0\/99' \] .* number of hops/],
    [{ trustProxy: -1 }, /trustProxy: -1 /],
    [{ exempt: ['example.com'] }, /exempt: \[ 'example.com' \] .* addresses or CIDRs/],
    [{ ipv6Prefix: 129 }, /ipv6Prefix: 129 .* 1 to 128/],
    [{ headerPrefix: 'X Rate\n' }, /headerPrefix: 'X Rate\\n' /],
    [{ ietfHeaders: true }, /ietfHeaders: true .* 'draft-10'/],
    [{ clock: () => new Date() }, /clock: .* Unix milliseconds/],
    [{ enabled: 'maybe' }, /enabled: 'maybe' .* true or false/],
    [{ storage: 'redis' }, /storage: 'redis' .* new RedisStore\(client\)/],
    [[{ ttl: 1 }], /options: .* maxRequests for limit, and windowSeconds, .* for ttl/],
  ])('for the options %p', async (options, message) => {
    const imports = [RateLimitModule.forRoot(options as never)];
    await expect(startService(null, { imports })).rejects.toThrow(message);
  });

  it.each([
    [[RateLimit(5, 0)], /windowSeconds: 0 in @RateLimit\(\) on Orders.list/],
    [[RateLimit(5, 60, 'leaky' as never)], /strategy: 'leaky' in @RateLimit\(\) on Orders.list/],
    [[RateLimit({ ttl: 5 } as never)], /Unknown option ttl: 5 in @RateLimit\(\) on Orders.list/],
    [[RateLimit('nope')], /Unknown policy "nope" in @RateLimit\(\) on Orders.list/],
    [[RateLimit({ name: 'a', policy: 'nope' })], /Unknown policy "nope" in @RateLimit\(\) on Orders.list/],
    [[RateLimit({ name: 'a', policy: 'b' }), RateLimit({ name: 'b', policy: 'a' })], /Unknown policy/],
    [[SkipRateLimit('nope')], /Unknown policy "nope" in @SkipRateLimit\(\) on Orders.list/],
    [[SkipRateLimit({ default: true } as never)], /policy name: .* Give names, or nothing/],
    [[RateLimit({ name: 'a', cost: 1 }), RateLimit({ name: 'a', cost: 2 })], /defines it differently/],
    [[RateLimit(Array(17).fill({ maxRequests: 1 }))], /number of limits: 17 .* at most 16/],
  ])('for decorators, case %#', async (decorators, message) => {
    await expect(startService({}, controllerWith(...decorators))).rejects.toThrow(message);
  });

  it('without repeating a password', async () => {
    const errors = await Promise.all(
      [{ storage: 'redis://:hunter2@host' }, { storage: { password: 'hunter2' } }, { url: 'hunter2' }].map(
        (options) => startService(options as never).catch((error) => error),
      ),
    );

    expect(errors.map(({ code }) => code)).toEqual(Array(3).fill('RATE_LIMIT_CONFIG'));
    expect(errors.join()).not.toContain('hunter2');
  });

  it('for a header with no name', () => {
    expect(() => byHeader(undefined as never)).toThrow('header name: undefined in byHeader()');
  });
});

it('a policy can build on one that a later controller registers', async () => {
  const controllers = [
    RateLimit({ name: 'b', policy: 'a' }),
    RateLimit({ name: 'a', maxRequests: 7 }),
  ].flatMap((decorator) => controllerWith(decorator).controllers);
  const { service } = await startService({ limits: { name: 'c', policy: 'b' } }, { controllers });

  expect(await service.peek('k', 'b')).toMatchObject({ policy: 'b', limit: 7 });
  expect(await service.peek('k', 'c')).toMatchObject({ policy: 'c', limit: 7 });
});

it('warns once when the module is imported more than once', async () => {
  const imports = [1, 2].map((maxRequests) => RateLimitModule.forRoot({ maxRequests }));
  const { logs } = await startService({}, { imports });

  expect(logs).toEqual([expect.stringMatching(/^warn: RateLimitModule is imported 3 times/)]);
});

describe('options', () => {
  it('default to 60 a minute', async () => {
    const { service } = await startService(null, { imports: [RateLimitModule.forRoot()] });

    const { resetAtMs, ...decision } = await service.consume('a');

    expect(decision).toMatchObject({ policy: 'default', limit: 60, remaining: 59, degraded: false });
    expect(resetAtMs % 60_000).toBe(0);
  });

  it('are read as the environment gives them', async () => {
    const options = { maxRequests: '2', windowSeconds: ' 1.5', strategy: undefined, enabled: 'true' };
    const { service, clock } = await startService({ ...options, exempt: '10.0.0.1, 10.1.0.0/16' });

    expect(await service.consume('a')).toMatchObject({ limit: 2, resetAtMs: clock.now() + 1500 });
    expect(await service.consume({ ip: '10.1.2.3' })).toMatchObject({ remaining: 2 });
  });

  it('fill the unset fields of every other policy', async () => {
    const { service, clock } = await startService({
      windowSeconds: 5,
      policies: { few: { maxRequests: 3 } },
    });

    expect(await service.consume('a', 'few')).toMatchObject({ limit: 3, resetAtMs: clock.now() + 5000 });
  });

  @Injectable()
  class Config {
    readonly maxRequests = 7;
    async createRateLimitOptions() {
      return { maxRequests: this.maxRequests };
    }
  }
  @Module({ providers: [Config], exports: [Config] })
  class ConfigModule {}

  it.each([
    ['useFactory', { inject: [Config], useFactory: async ({ maxRequests }) => ({ maxRequests }) }],
    ['useClass', { useClass: Config }],
    ['useExisting', { useExisting: Config }],
  ])('come from %s', async (_, options) => {
    const imports = [RateLimitModule.forRootAsync({ imports: [ConfigModule], ...options })];
    const { service } = await startService(null, { imports });

    expect((await service.consume('a')).limit).toBe(7);
  });
});
