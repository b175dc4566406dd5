import { byHeader, RateLimitExceededException } from 'nestjs-rate-limits';
import { startService } from '../support/app.js';

const requestFrom = (ip: string, headers = {}) => ({ ip, headers, socket: { remoteAddress: ip } });

describe('a decision', () => {
  const policies = {
    burst: { maxRequests: 2, windowSeconds: 1 },
    daily: { maxRequests: 4, windowSeconds: 86_400 },
  };

  it('has the documented fields, and nothing about the client', async () => {
    const { service, clock } = await startService({ maxRequests: 5 });
    const status = { allowed: true, policy: 'default', limit: 5, remaining: 4, used: 1, retryAfterMs: 0 };
    const timed = { ...status, resetAtMs: clock.now() + 60_000 };

    const decision = await service.consume('secret');

    expect(JSON.parse(JSON.stringify(decision))).toEqual({ ...timed, degraded: false, limits: [timed] });
  });

  it('describes the limit with the least left, or the refusing one with the longest wait', async () => {
    const { service, clock } = await startService({ policies, limits: ['burst', 'daily'] });
    expect(await service.consume('a', undefined, { cost: 2 })).toMatchObject({
      policy: 'burst',
      remaining: 0,
    });
    expect(await service.consume('a')).toMatchObject({ allowed: false, policy: 'burst', retryAfterMs: 1000 });

    clock.advance(1000);
    await service.consume('a', undefined, { cost: 2 });

    expect(await service.consume('a')).toMatchObject({ policy: 'daily', retryAfterMs: 86_399_000 });
  });
});

describe('budgets', () => {
  it('of unnamed policies are shared only if strategy, window and maximum agree', async () => {
    const { service } = await startService();
    const base = { maxRequests: 5, windowSeconds: 10 };
    const variants = [
      base,
      { ...base, maxRequests: 6 },
      { ...base, windowSeconds: 20 },
      { ...base, strategy: 'tokenBucket' },
    ];
    const spent: number[] = [];

    for (const limits of [...variants, { ...base, message: 'Other' }, { ...base, maxRequests: () => 5 }]) {
      const { limit, remaining } = await service.consume('a', limits as never);
      spent.push(limit - remaining);
    }

    expect(spent).toEqual([1, 1, 1, 1, 2, 3]);
  });

  it('follow an object that the caller changes between calls', async () => {
    const { service, clock } = await startService();
    const limits = { maxRequests: 5, windowSeconds: 10 };
    await service.consume('a', limits);
    limits.windowSeconds = 20;

    expect(await service.consume('a', limits)).toMatchObject({
      remaining: 4,
      resetAtMs: clock.now() + 20_000,
    });
  });

  it('of a named policy survive a new maximum, but not a new window or strategy', async () => {
    const { service } = await startService({ policies: { plan: { maxRequests: 5 } } });
    await service.consume('a', 'plan', { cost: 3 });

    expect((await service.peek('a', { policy: 'plan', maxRequests: 10 })).remaining).toBe(7);
    expect((await service.peek('a', { policy: 'plan', windowSeconds: 30 })).remaining).toBe(5);
    expect((await service.peek('a', { policy: 'plan', strategy: 'tokenBucket' })).remaining).toBe(5);
  });

  it('are charged once when a policy is listed twice', async () => {
    const { service } = await startService();

    expect((await service.consume('a', ['default', 'default'])).remaining).toBe(59);
  });
});

describe('a client', () => {
  it('named by a string is never the address that it spells', async () => {
    const { service } = await startService({ maxRequests: 1 });
    const clients = [{ ip: '1.2.3.4' }, '1.2.3.4', '@1.2.3.4', '', 'k'.repeat(100), `${'k'.repeat(100)} `, 7];

    for (const client of clients) expect((await service.consume(client)).allowed).toBe(true);
    for (const client of [...clients, '7', { ip: '::ffff:1.2.3.4' }]) {
      expect((await service.consume(client)).allowed).toBe(false);
    }
  });

  it('given as a request gets its key, cost and maximum as from the guard, with no context', async () => {
    const maxRequests = jest.fn(async (req) => Number(req.headers['x-max']));
    const { service } = await startService({ keyFunction: byHeader('X-Key'), maxRequests, cost: () => 3 });
    const req = requestFrom('203.0.113.1', { 'x-key': 'k', 'x-max': '10' });

    expect(await service.consume({ req })).toMatchObject({ limit: 10, remaining: 7 });
    expect(await service.peek('k', { policy: 'default', maxRequests: 10 })).toMatchObject({ remaining: 7 });
    expect(maxRequests).toHaveBeenCalledWith(req, undefined);

    await service.reset({ req });
    expect(await service.consume({ req }, undefined, { cost: 1 })).toMatchObject({ remaining: 9 });
  });

  it('that is skipped has a full budget', async () => {
    const { service } = await startService({ maxRequests: 1, skip: () => true });
    const req = requestFrom('203.0.113.1');
    await service.consume({ req });

    expect(await service.consume({ req })).toMatchObject({ allowed: true, remaining: 1 });
  });
});

it('enforce() throws the refusal that consume() returns', async () => {
  const { service } = await startService({ maxRequests: 1, message: 'Slow down.' });
  expect((await service.enforce('a')).remaining).toBe(0);

  const error = await service.enforce('a').catch((thrown) => thrown);

  expect(error).toBeInstanceOf(RateLimitExceededException);
  expect(error).toMatchObject({ message: 'Slow down.', decision: { retryAfterMs: 60_000 } });
});

it('enforce() throws the standard refusal when an async exceptionFactory makes none', async () => {
  const { service } = await startService({ maxRequests: 0, exceptionFactory: (async () => {}) as never });

  await expect(service.enforce('a')).rejects.toBeInstanceOf(RateLimitExceededException);
});

it('refund() gives back once, and nothing for a refusal or a peek', async () => {
  const { service } = await startService({ maxRequests: 5 });
  await service.consume('a', undefined, { cost: 3 });
  const spent = await service.consume('a');
  const others = [await service.consume('a', undefined, { cost: 2 }), await service.peek('a')];

  await Promise.all([spent, spent, ...others].map((decision) => service.refund(decision)));

  expect((await service.peek('a')).remaining).toBe(2);
});

it('block() refuses until it ends, or until reset()', async () => {
  const { service, clock } = await startService({ policies: { other: {} } });
  await service.block('a', 90.5);
  await service.block('b', 90.5);
  await service.reset('b');

  expect(await service.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 90_500 });
  expect((await service.consume('a', 'other')).allowed).toBe(true);
  expect((await service.consume('b')).allowed).toBe(true);
  clock.advance(90_500);
  expect((await service.consume('a')).allowed).toBe(true);
});

it('admits everything when disabled', async () => {
  const { service } = await startService({ maxRequests: 0, enabled: 'false' });

  expect(await service.enforce('a')).toMatchObject({ allowed: true, retryAfterMs: 0 });
});

it.each<[string, (service: any) => Promise<unknown>, RegExp]>([
  ['no client', (service) => service.consume(undefined), /client: undefined .* Use a string/],
  ['a user object', (service) => service.consume({ token: 'secret' }), /client: \[ 'token' \] /],
  ['a bad address', (service) => service.consume({ ip: 'localhost' }), /ip: 'localhost' /],
  ['a negative cost', (service) => service.consume('a', undefined, { cost: -1 }), /cost: -1 /],
  ['a cost in place of the options', (service) => service.consume('a', undefined, 5), /options: 5 /],
  ['a number in place of the limits', (service) => service.consume('a', 5), /limit: 5 .* maxRequests/],
  ['an unknown policy', (service) => service.consume('a', 'nope'), /Unknown policy "nope"/],
  ['no limits', (service) => service.consume('a', []), /the list is empty/],
  ['17 limits', (service) => service.consume('a', Array(17).fill('default')), /at most 16/],
  ['a copied decision', async (service) => service.refund({ ...(await service.consume('a')) }), /not a copy/],
  ['a block of no length', (service) => service.block('a', 0), /seconds: 0 /],
  [
    'a maximum that needs a request',
    (service) => service.consume('a', { maxRequests: (req) => req.plan }),
    /Pass { req } as the client/,
  ],
])('rejects %s, and names the cause', async (_, call, message) => {
  const { service } = await startService();

  await expect(call(service)).rejects.toThrow(message);
});
