import { Catch, Controller, ForbiddenException, Get, HttpException } from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { RateLimit, RateLimitService, SkipRateLimit } from 'nestjs-rate-limits';
import { parseList } from 'structured-headers';
import { PLATFORMS, startApp } from '../support/app.js';

const ODD_NAME = 'a "b", \\ é\r\n';

@Controller()
class Routes {
  constructor(private readonly limits: RateLimitService) {}

  @Get() index() {}

  @Get('broken') broken() {
    throw new Error('Broken.');
  }

  @Get('odd') @RateLimit({ name: ODD_NAME, windowSeconds: 0.5 }) odd() {}

  @Get('manual') @SkipRateLimit() async manual() {
    await this.limits.enforce('sms', { maxRequests: 1, windowSeconds: 600 });
  }

  @Get('manual-and-guarded') manualAndGuarded() {
    return this.manual();
  }
}

const limitHeaders = ({ headers }) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => /limit|retry|quota/.test(name)));

const itemsOf = (header: string) =>
  parseList(header).map(([name, values]) => [name, Object.fromEntries(values)]);

describe.each(PLATFORMS)('on %s', (platform) => {
  const start = (options = {}, configure?) =>
    startApp(options, { platform, controllers: [Routes], configure });

  it('the IETF headers have a computed window, and the longest number that they can hold', async () => {
    const { http } = await start({
      ietfHeaders: 'draft-10',
      maxRequests: 2n ** 53n - 1n,
      windowSeconds: (req) => req.query.seconds,
    });

    const { headers } = await http.get('/?seconds=30').expect('X-RateLimit-Remaining', '9007199254740990');

    expect(itemsOf(headers['ratelimit-policy'])).toEqual([['default', { q: 1e15 - 1, w: 30 }]]);
    expect(itemsOf(headers.ratelimit)).toEqual([['default', { r: 1e15 - 1, t: 30 }]]);
  });

  it.each([{}, { edgeLimits: 'default', limits: [] }])(
    'a cost that can never fit says so, with %j',
    async (where) => {
      const { http } = await start({ ...where, maxRequests: 5, cost: () => 6 });

      const { body } = await http.get('/').expect(429).expect('Retry-After', '60');

      expect(body).toMatchObject({
        exceedsMaximum: true,
        message: expect.stringMatching(/Waiting will not help/),
      });
    },
  );

  it('an admitted request has the three headers, even if its handler throws', async () => {
    const { http, clock } = await start({ maxRequests: 5, strategy: 'slidingWindow' });
    const reset = String(clock.now() / 1000 + 61);
    clock.advance(1);

    const responses = [await http.get('/').expect(200), await http.get('/broken').expect(500)];

    expect(responses.map(limitHeaders)).toEqual([
      { 'x-ratelimit-limit': '5', 'x-ratelimit-remaining': '4', 'x-ratelimit-reset': reset },
      { 'x-ratelimit-limit': '5', 'x-ratelimit-remaining': '3', 'x-ratelimit-reset': reset },
    ]);
  });

  it('one request over a daily quota, a minute before its end, is told to wait a minute', async () => {
    const { http, clock } = await start({ maxRequests: 1, windowSeconds: 86_400, message: 'Tomorrow.' });
    const midnight = clock.now() / 1000 + 86_400;
    await http.get('/').expect(200);
    clock.set(midnight * 1000 - 59_001);

    const response = await http.get('/').expect(429, {
      statusCode: 429,
      error: 'Too Many Requests',
      message: 'Tomorrow.',
      retryAfterSeconds: 60,
      policy: 'default',
    });

    expect(limitHeaders(response)).toEqual({
      'x-ratelimit-limit': '1',
      'x-ratelimit-remaining': '0',
      'x-ratelimit-reset': String(midnight),
      'retry-after': '60',
    });
  });

  it.each([
    ['Quota', ['quota-limit', 'quota-remaining', 'quota-reset', 'retry-after']],
    [false, ['retry-after']],
  ])('headerPrefix %p leaves Retry-After as it is', async (headerPrefix, names) => {
    const { http } = await start({ maxRequests: 0, headerPrefix });

    expect(Object.keys(limitHeaders(await http.get('/')))).toEqual(names);
  });

  it('the IETF headers are structured lists, with an item for each enforced limit', async () => {
    const policies = {
      burst: { maxRequests: 10, windowSeconds: 1 },
      daily: { maxRequests: 1000, windowSeconds: 86_400 },
      trial: { shadow: true },
    };
    const { http, clock } = await start({ ietfHeaders: 'draft-10', policies, limits: Object.keys(policies) });
    clock.advance(400_250);

    const { headers } = await http.get('/');

    expect(headers['ratelimit-policy']).toBe('"burst";q=10;w=1, "daily";q=1000;w=86400');
    expect(itemsOf(headers.ratelimit)).toEqual([
      ['burst', { r: 9, t: 1 }],
      ['daily', { r: 999, t: 86_000 }],
    ]);
  });

  it("a policy's name stays text in them", async () => {
    const { http } = await start({ ietfHeaders: 'draft-10' });

    const { headers } = await http.get('/odd').expect(200);

    expect(itemsOf(headers['ratelimit-policy'])).toEqual([[expect.any(String), { q: 60, w: 1 }]]);
    expect(decodeURIComponent(itemsOf(headers.ratelimit)[0][0] as string)).toBe(ODD_NAME);
  });

  it.each(['/manual', '/manual-and-guarded'])(
    'enforce() gives its 429 all four headers, at %s',
    async (path) => {
      const { http, clock } = await start();
      await http.get(path).expect(200);

      expect(limitHeaders(await http.get(path).expect(429))).toEqual({
        'x-ratelimit-limit': '1',
        'x-ratelimit-remaining': '0',
        'x-ratelimit-reset': String(clock.now() / 1000 + 600),
        'retry-after': '600',
      });
    },
  );

  it.each(['/', '/manual'])(
    "the app's exception filter sees a refusal, which keeps its headers, at %s",
    async (path) => {
      @Catch(HttpException)
      class Rewording extends BaseExceptionFilter {
        catch(error: HttpException, host) {
          super.catch(new HttpException({ reworded: error.name }, error.getStatus()), host);
        }
      }
      const { http } = await start({ maxRequests: 1, windowSeconds: 600 }, (app) =>
        app.useGlobalFilters(new Rewording(app.getHttpAdapter())),
      );
      await http.get(path);

      await http
        .get(path)
        .expect(429, { reworded: 'RateLimitExceededException' })
        .expect('Retry-After', '600');
    },
  );

  it.each([
    ['/', 'index'],
    ['/manual', 'no context'],
  ])('exceptionFactory replaces the refusal at %s', async (path, where) => {
    const exceptionFactory = ({ retryAfterMs }, context) =>
      new ForbiddenException({ retryAfterMs, where: context?.getHandler().name ?? 'no context' });
    const { http } = await start({ maxRequests: 1, windowSeconds: 600, exceptionFactory });
    await http.get(path);

    await http.get(path).expect(403, { retryAfterMs: 600_000, where }).expect('Retry-After', '600');
  });

  it.each([{ shadow: true }, { enabled: false }, { exempt: ['127.0.0.0/8'] }, { skip: async () => true }])(
    '%p refuses nothing and writes no header',
    async (options) => {
      const { http } = await start({ maxRequests: 0, ietfHeaders: 'draft-10', ...options });

      expect(limitHeaders(await http.get('/').expect(200))).toEqual({});
    },
  );
});
