import { once } from 'node:events';
import { get } from 'node:http';
import { Controller, Get, Query, Res, UnauthorizedException, UseGuards } from '@nestjs/common';
import { INTERCEPTORS_METADATA } from '@nestjs/common/constants';
import { RateLimit } from 'nestjs-rate-limits';
import { PLATFORMS, startApp, statusesOf } from '../support/app.js';
import { eventually } from '../support/eventually.js';

const ME = { ip: '127.0.0.1' };

const authenticate = {
  canActivate(context) {
    const req = context.switchToHttp().getRequest();
    req.user = req.query.user;
    return req.user !== undefined;
  },
};

describe.each(PLATFORMS)('on %s', (platform) => {
  async function start(limits, options = {}) {
    const handler = { calls: 0, gate: Promise.resolve() as Promise<unknown> };

    @Controller()
    @RateLimit(limits)
    class Routes {
      @Get() async index(@Query('end') end: string, @Res({ passthrough: true }) res) {
        handler.calls++;
        await handler.gate;
        if (end === 'throw') throw new UnauthorizedException();
        if (end === '404') res.status(404);
      }

      @Get('private') @UseGuards(authenticate) private() {}
    }

    const started = await startApp(options, { platform, controllers: [Routes] });
    /** Outcomes are settled once the response has gone. */
    const expectLeft = (remaining: number, client: any = ME, policy = 'Routes') =>
      eventually(async () => expect((await started.service.peek(client, policy)).remaining).toBe(remaining));
    return { ...started, handler, expectLeft, Routes };
  }

  it('10 a second and 1000 a day admit 10 of 50 at once, and leave 990', async () => {
    const { http, expectLeft } = await start([
      { maxRequests: 10, windowSeconds: 1 },
      { name: 'daily', maxRequests: 1000, windowSeconds: 86_400 },
    ]);

    const responses = await Promise.all(Array.from({ length: 50 }, () => http.get('/')));

    expect(responses.filter(({ ok }) => ok)).toHaveLength(10);
    await expectLeft(990, ME, 'daily');
  });

  it('each limit has its own key', async () => {
    const { http } = await start([
      { maxRequests: 3 },
      { maxRequests: 2, keyFunction: (req) => req.query.user },
    ]);
    const users = ['ann', 'ann', 'ann', 'bob', 'cy'];

    expect(await statusesOf(5, (i) => http.get(`/?user=${users[i]}`))).toEqual([200, 200, 429, 200, 429]);
  });

  it('the maximum and the cost can be computed, from the request and its context', async () => {
    const { http } = await start({
      maxRequests: async (req) => (req.query.plan === 'pro' ? 100 : 7),
      cost: async (req, context) => req.query.cost ?? context.getHandler().name.length,
    });

    await http.get('/').expect(200).expect('X-RateLimit-Remaining', '2');
    await http.get('/').expect(429).expect('X-RateLimit-Remaining', '2');
    await http
      .get('/?plan=pro&cost=20')
      .expect('X-RateLimit-Limit', '100')
      .expect('X-RateLimit-Remaining', '75');
  });

  it('a computed cost that is no whole number fails the request, and the log names it', async () => {
    const { http, logs, expectLeft, handler } = await start({ cost: (req) => req.query.cost ?? 1 });

    await http.get('/?cost=-5').expect(500);

    expect(logs).toEqual([
      expect.stringContaining("cost: '-5' in what a function of the policy Routes returned"),
    ]);
    expect(handler.calls).toBe(0);
    await expectLeft(60, { req: { ...ME, query: {} } });
  });

  it('skip leaves out its own limit only', async () => {
    const { http } = await start([
      { maxRequests: 0, skip: (req) => 'staff' in req.query },
      { maxRequests: 1 },
    ]);

    expect(await statusesOf(3, (i) => http.get(i ? '/?staff' : '/'))).toEqual([429, 200, 429]);
  });

  it('a block ends on time, however often the client retries', async () => {
    const { http, clock } = await start({ maxRequests: 1, windowSeconds: 10, blockSeconds: 30 });
    await http.get('/').expect(200);

    for (const wait of ['30', '20', '10']) {
      await http.get('/').expect(429).expect('Retry-After', wait);
      clock.advance(10_000);
    }

    await http.get('/').expect(200);
  });

  it.each([
    ['failures', 57],
    ['successes', 58],
  ])('count: %s keeps only those spent', async (count, left) => {
    const { http, expectLeft } = await start({ count });
    const paths = ['/', '/?end=throw', '/?end=404', '/private', '/'];

    expect(await statusesOf(5, (i) => http.get(paths[i]))).toEqual([200, 401, 404, 403, 200]);
    await expectLeft(left);
  });

  it('of 40 wrong passwords at once, the 10 allowed reach the handler', async () => {
    const { http, handler, expectLeft } = await start({ maxRequests: 10, count: 'failures' });
    let release;
    handler.gate = new Promise((resolve) => (release = resolve));
    let refused = 0;

    await Promise.all(
      Array.from({ length: 40 }, async () => {
        if ((await http.get('/?end=throw')).status === 429 && ++refused === 30) release();
      }),
    );

    expect(handler.calls).toBe(10);
    await expectLeft(0);
  });

  it('an aborted request stays spent', async () => {
    const { app, url, http, handler, expectLeft } = await start({ count: 'failures' });
    let release;
    handler.gate = new Promise((resolve) => (release = resolve));
    const arrival = once(app.getHttpServer(), 'request');
    const request = get(url).on('error', () => {});
    const [, response] = await arrival;
    await eventually(() => expect(handler.calls).toBe(1));

    request.destroy();
    await once(response, 'close');
    release();
    await http.get('/').expect(200);

    await expectLeft(59);
  });

  it('resetOnSuccess clears its own budget, and no other', async () => {
    const { http, expectLeft } = await start([{ resetOnSuccess: true }, { name: 'other' }]);
    await statusesOf(2, () => http.get('/?end=throw'));
    await expectLeft(58);

    await http.get('/');

    await expectLeft(60);
    await expectLeft(57, ME, 'other');
  });

  it('afterGuards sees the user, and its refusal spends nothing before the guards', async () => {
    const { http, expectLeft } = await start([
      { maxRequests: 10 },
      { name: 'user', maxRequests: 1, afterGuards: true, keyFunction: (req) => req.user },
    ]);

    await http.get('/private').expect(403).expect('X-RateLimit-Limit', '10');
    await http.get('/private?user=ann').expect(200).expect('X-RateLimit-Limit', '1');
    await http.get('/private?user=ann').expect(429).expect('Retry-After', '60');
    await http.get('/private?user=bob').expect(200);

    await expectLeft(7);
  });

  it('the headers show the tighter group, whichever comes first', async () => {
    const { http } = await start([{ maxRequests: 2 }, { maxRequests: 50, afterGuards: true }]);

    await http.get('/').expect('X-RateLimit-Limit', '2').expect('X-RateLimit-Remaining', '1');
  });

  it('only a route that counts outcomes has an interceptor', async () => {
    const interceptorsOf = async (limits) =>
      Reflect.getMetadata(INTERCEPTORS_METADATA, (await start(limits)).Routes.prototype.index);

    expect(await interceptorsOf({ blockSeconds: 5, afterGuards: true, shadow: true })).toBeUndefined();
    expect(await interceptorsOf({ count: 'failures' })).toHaveLength(1);
  });
});

it("computes a window from what the app's guard set, and resets that length on every route", async () => {
  @Controller()
  class Plans {
    @Get('a') a() {}
    @Get('b') b() {}
  }
  const guard = { canActivate: (context) => !!(context.switchToHttp().getRequest().seconds = 600) };
  const { http, service } = await startApp(
    { perRoute: true, maxRequests: 1, afterGuards: true, windowSeconds: (req) => req.seconds },
    { controllers: [Plans], configure: (app) => app.useGlobalGuards(guard) },
  );
  for (const path of ['/a', '/b']) await http.get(path).expect(200);
  await http.get('/a').expect(429).expect('Retry-After', '600');

  await service.reset({ ip: '127.0.0.1' }, { policy: 'default', windowSeconds: 600 });

  for (const path of ['/a', '/b']) await http.get(path).expect(200);
});
