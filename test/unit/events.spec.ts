import { Controller, Get } from '@nestjs/common';
import type { RateLimitEvent } from 'nestjs-rate-limits';
import { filter } from 'rxjs';
import { Limiter } from '../../src/limiter/limiter.js';
import { startApp, startService, statusesOf } from '../support/app.js';

@Controller()
class Home {
  @Get() index() {}
}

afterEach(() => jest.useRealTimers());

describe('events', () => {
  it('tell the decision, the route and the client', async () => {
    const policies = { trial: { maxRequests: 1, shadow: true } };
    const options = { maxRequests: 2, policies, limits: ['default', 'trial'] };
    const { http, service } = await startApp(options, { controllers: [Home] });
    const events: RateLimitEvent[] = [];
    service.events.subscribe((event) => events.push(event));

    await statusesOf(3, () => http.get('/'));
    await service.peek('secret');
    await service.consume('secret');

    const request = { route: 'Home.index', client: '127.0.0.1' };
    expect(events).toMatchObject([
      { type: 'allowed', ...request, decision: { remaining: 1 } },
      { type: 'shadowRefused', ...request, decision: { allowed: true } },
      { type: 'refused', ...request, decision: { retryAfterMs: 60_000 } },
      { type: 'allowed', route: undefined, client: expect.stringMatching(/^key:[0-9a-f]{10}$/) },
    ]);
    expect(JSON.stringify(events)).not.toContain('secret');
  });

  it('are built only while someone subscribes', async () => {
    const { service, module } = await startService();
    const listeners = () => module.get(Limiter).events.listenerCount('allowed');

    const subscription = service.events.subscribe();
    expect(listeners()).toBe(1);
    subscription.unsubscribe();
    expect(listeners()).toBe(0);
  });

  it('keep a subscriber that throws from the request, the process and other subscribers', async () => {
    jest.useFakeTimers();
    const { service, logs } = await startService();
    const fail = () => {
      throw new Error('broken');
    };
    const healthy = jest.fn();
    service.events.subscribe(fail);
    service.events.subscribe(async () => fail());
    service.events.pipe(filter(() => true)).subscribe(fail);
    service.events.pipe(filter(fail)).subscribe();
    service.events.subscribe(healthy);

    await service.consume('a');
    expect((await service.consume('a')).remaining).toBe(58);
    await jest.advanceTimersByTimeAsync(10); // Where RxJS would rethrow.

    expect(healthy).toHaveBeenCalledTimes(2);
    expect(logs).toEqual(Array(4).fill('error: A subscriber to events threw: broken'));
  });
});

describe('the log', () => {
  it("has a client's first refusal, and then only summaries", async () => {
    jest.useFakeTimers();
    const { service, logs } = await startService({ maxRequests: 0 });
    const refuse = async (count: number) => {
      for (let i = 0; i < count; i++) await service.consume({ ip: '203.0.113.7' });
      jest.advanceTimersByTime(60_000);
    };

    await refuse(500);
    await refuse(3);
    await refuse(0);

    expect(logs).toEqual([
      'warn: Refused 203.0.113.7 on a manual check: policy "default" allows 0 in 60 s.',
      'warn: In the last minute: 500 refused and 0 refused in shadow. Clients: 1, led by 203.0.113.7 (500).',
      'warn: In the last minute: 3 refused and 0 refused in shadow. Clients: 1, led by 203.0.113.7 (3).',
    ]);
  });

  it('stays short under a flood of clients, and shows no key', async () => {
    jest.useFakeTimers();
    const { service, logs } = await startService({ maxRequests: 0 });

    for (let i = 0; i < 20_000; i++) await service.consume(`secret\n${i}`);
    jest.advanceTimersByTime(60_000);

    expect(logs).toHaveLength(21);
    expect(logs[0]).toMatch(/^warn: Refused key:[0-9a-f]{10} on/);
    expect(logs[20]).toContain('20000 refused and 0 refused in shadow. Clients: 1000 or more');
    expect(logs.join()).not.toMatch(/secret|\n/);
  });

  it('says what a shadow limit would have done', async () => {
    const { service, logs } = await startService({ maxRequests: 0, shadow: true });

    expect((await service.consume({ ip: '203.0.113.7' })).allowed).toBe(true);
    expect(logs).toEqual([expect.stringContaining('Would have refused 203.0.113.7')]);
  });

  it('can leave refusals out', async () => {
    const { service, logs } = await startService({ maxRequests: 0, logRefusals: false });

    expect((await service.consume('a')).allowed).toBe(false);
    expect(logs).toEqual([]);
  });
});
