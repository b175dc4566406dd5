import { createHook } from 'node:async_hooks';
import { Limiter } from '../../src/limiter/limiter.js';
import { startService } from '../support/app.js';

async function start(options) {
  const started = await startService({ logRefusals: false, ...options });
  const flood = async (count: number, limits?) => {
    for (let i = 0; i < count; i++) await started.service.consume(`one-off ${i}`, limits);
  };
  return { ...started, flood, held: () => started.module.get(Limiter).ledger.budgetsInMemory };
}

afterEach(() => jest.useRealTimers());

describe.each(['fixedWindow', 'slidingWindow', 'tokenBucket'])('memory, with a %s', (strategy) => {
  it('keeps refusing exhausted and blocked clients through a flood of new keys', async () => {
    const { service, flood, held } = await start({ strategy, maxRequests: 2, maxKeys: 100 });
    await service.consume('exhausted', undefined, { cost: 2 });
    await service.block('blocked', 600);

    await flood(5000);

    expect(held()).toBe(100);
    expect((await service.peek('exhausted')).allowed).toBe(false);
    expect((await service.peek('blocked')).allowed).toBe(false);
  });

  it('keeps every live budget while it sweeps out the rest', async () => {
    jest.useFakeTimers();
    const { service, clock, flood, held } = await start({ strategy, maxRequests: 10, maxKeys: 1000 });
    await flood(500);
    for (let i = 0; i < 500; i += 7) await service.block(`one-off ${i}`, 100 + i);
    clock.advance(62_000);

    jest.advanceTimersByTime(2000);

    expect(held()).toBe(72);
    for (let i = 0; i < 500; i += 7) {
      expect((await service.peek(`one-off ${i}`)).retryAfterMs).toBe((38 + i) * 1000);
    }
  });
});

it('caps 200,000 one-off clients, and lets them go once they have expired', async () => {
  jest.useFakeTimers();
  const { clock, flood, held } = await start({ maxKeys: 50_000 });
  await flood(200_000);
  expect(held()).toBe(50_000);

  clock.advance(60_999);
  jest.advanceTimersByTime(2000);
  expect(held()).toBe(50_000);

  clock.advance(1);
  jest.advanceTimersByTime(3000);
  expect(held()).toBe(0);
});

it('evicts expired budgets before live ones, of whichever policy', async () => {
  const policies = { brief: { windowSeconds: 1 } };
  const { service, clock, flood } = await start({ maxKeys: 100, policies });
  await service.consume('regular');
  await flood(99, 'brief');
  clock.advance(1000);

  await flood(99);

  expect((await service.peek('regular')).remaining).toBe(59);
});

it('limits a newcomer when every budget held is exhausted', async () => {
  const { service, flood } = await start({ maxRequests: 1, maxKeys: 10 });
  await flood(10);

  expect((await service.consume('newcomer')).allowed).toBe(true);
  expect((await service.consume('newcomer')).allowed).toBe(false);
});

it('holds nothing for a peek, or for a request that can never fit', async () => {
  const { service, held } = await start({ maxRequests: 1 });
  await service.peek('a');
  await service.consume('b', undefined, { cost: 2 });

  expect(held()).toBe(0);
});

it('makes no timer during a check, which would keep its request alive', async () => {
  const { service, flood } = await start({ maxRequests: 1, maxKeys: 10, blockSeconds: 5, logRefusals: true });
  const made = new Set<string>();
  const hook = createHook({ init: (_id, type) => void made.add(type) }).enable();

  await flood(50);
  await service.consume('one-off 49');
  hook.disable();

  expect([...made]).toEqual(['PROMISE']);
});
