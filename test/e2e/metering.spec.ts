import { once } from 'node:events';
import { get } from 'node:http';
import { inspect } from 'node:util';
import {
  BadRequestException,
  Controller,
  Get,
  type MiddlewareConsumer,
  Module,
  Req,
  Res,
  Sse,
  UseGuards,
} from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  RateLimit,
  RateLimitGuard,
  RateLimitModule,
  RateLimitService,
  SkipRateLimit,
} from 'nestjs-rate-limits';
import { concat, map, of, timer } from 'rxjs';
import supertest from 'supertest';
import { PLATFORMS, startApp, startService } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { fakeStore } from '../support/limiter.js';
import { recipe } from '../support/recipes.js';

const ME = { ip: '127.0.0.1' };

/** What the handlers and the middleware do in the current test. */
let inHandler: (req: any) => unknown;
let inMiddleware: (req: any) => unknown;
beforeEach(() => (inHandler = inMiddleware = () => undefined));

@Controller()
class Routes {
  @Get('plain') plain(@Req() req) {
    return inHandler(req);
  }

  @Get('tokens') @RateLimit({ policy: 'tokens', inherit: true }) tokens(@Req() req) {
    return inHandler(req);
  }

  @Get('staged')
  @RateLimit({ policy: 'late', inherit: true })
  @UseGuards({ canActivate: () => true })
  staged(@Req() req) {
    return inHandler(req);
  }

  @Sse('events') events(@Req() req) {
    return inHandler(req);
  }

  @Get('cut') async cut(@Res() res) {
    await new Promise((resolve) => (res.raw ?? res).write('a chunk', resolve));
    throw new Error('The stream broke.');
  }

  @Get('skipped') @SkipRateLimit() skipped(@Req() req) {
    return inHandler(req);
  }

  @Get('no-tokens') @SkipRateLimit('tokens') noTokens(@Req() req) {
    return inHandler(req);
  }
}

@Module({})
class WithMiddleware {
  configure(consumer: MiddlewareConsumer) {
    consumer.apply(async (req, _res, next) => (await inMiddleware(req), next())).forRoutes(Routes);
  }
}

const policies = {
  flood: { maxRequests: 100 },
  tokens: { maxRequests: 1000, cost: 100 },
  late: { maxRequests: 1, afterGuards: true },
  other: {},
};

describe.each(PLATFORMS)('on %s', (platform) => {
  async function start(options: any = {}) {
    const started = await startApp(
      { logRefusals: false, ...options, policies: { ...policies, ...options.policies } },
      { platform, controllers: [Routes], imports: [WithMiddleware] },
    );
    const used = async (...names: string[]) =>
      (await started.service.peek(ME, names)).limits.map((status) => status.used);
    return { ...started, used };
  }

  describe('decisionOf', () => {
    it("has the edge, each stage and the manual checks, by the framework's request or Node's, with no store call", async () => {
      const { storage, commands } = fakeStore();
      const { http, service } = await start({ storage, edgeLimits: 'flood' });
      const usage = (req) => service.decisionOf(req)?.limits.map(({ policy, used }) => `${policy} ${used}`);
      let nodeRequest, early;
      inMiddleware = async (req) => {
        early = usage((nodeRequest = req));
        await service.consume({ req }, 'other');
      };
      inHandler = async (req) => {
        await service.enforce({ req }, 'tokens');
        await service.consume({ req }, 'tokens', { cost: 5 });
        await service.consume({ req }, { name: 'closed', maxRequests: 0 });
        await service.peek({ req }, { name: 'peeked' });
        return { early, own: usage(req), node: usage(nodeRequest), policy: service.decisionOf(req)!.policy };
      };
      const all = ['flood 1', 'other 1', 'default 1', 'late 1', 'tokens 105'];

      await http.get('/staged').expect({ early: ['flood 1'], own: all, node: all, policy: 'late' });
      expect(commands).toHaveLength(8);
    });

    it.each([
      ['/skipped', {}],
      ['/plain', { exempt: 'loopback' }],
      ['/plain', { enabled: false }],
      ['/plain', { skip: () => true }],
    ])('is undefined on %s with %p', async (path, options) => {
      const { http, service } = await start(options);
      inHandler = async (req) => {
        if (path === '/plain') await service.enforce({ req }, 'tokens');
        return { type: typeof service.decisionOf(req) };
      };
      await http.get(path).expect({ type: 'undefined' });
    });

    it('can be refunded, and leaves no key on a request that is logged', async () => {
      const { http, service, used } = await start({ policies: { secret: { keyFunction: () => 'hunter2' } } });
      inHandler = async (req) => {
        await service.consume({ req }, 'secret');
        await service.refund(service.decisionOf(req)!);
        return inspect(req.raw ?? req, { depth: 6 }).includes('hunter2');
      };
      await http.get('/staged').expect(200, 'false');
      expect(await used('default', 'late')).toEqual([0, 0]);
    });
  });

  describe('the headers option', () => {
    const list = ({ limits }) => limits.map(({ policy, allowed }) => `${policy}=${allowed}`).join();

    it('adds, replaces and leaves out headers, with every limit decided so far', async () => {
      const headers = (decision, req) => ({
        'X-Limits': list(decision),
        'x-ratelimit-reset': 42,
        'X-RateLimit-Limit': undefined,
        'X-Admitted': decision.allowed ? req.headers['x-name'] : undefined,
      });
      const { http, service } = await start({ headers, edgeLimits: 'flood' });
      inHandler = (req) => service.enforce({ req }, 'tokens');

      expect((await http.get('/staged').set('X-Name', 'ada').expect(200)).headers).toMatchObject({
        'x-limits': 'flood=true,default=true,late=true,tokens=true',
        'x-ratelimit-reset': '42',
        'x-ratelimit-limit': '1',
        'x-admitted': 'ada',
      });
      const refused = await http.get('/staged').set('X-Name', 'ada').expect(429).expect('Retry-After', '60');
      expect(refused.headers['x-limits']).toBe('flood=true,default=true,late=false');
      expect(refused.headers).not.toHaveProperty('x-admitted');
    });

    it("is written on enforce()'s refusal, and where the standard ones are off", async () => {
      const headers = (decision, req) => ({ 'X-Limits': `${req.method} ${list(decision)}` });
      const { http, service } = await start({ headers, headerPrefix: false, maxRequests: Infinity });
      await http.get('/plain').expect(200).expect('X-Limits', 'GET default=true');
      inHandler = (req) => service.enforce({ req }, { name: 'closed', maxRequests: 0 });
      await http.get('/plain').expect(429).expect('X-Limits', 'GET default=true,closed=false');
    });

    it('gives CORS headers to a refusal at the edge, and to a refused handshake each header once', async () => {
      const headers = (_decision, req) => ({
        'Access-Control-Allow-Origin': req.headers.origin,
        'retry-after': 7,
      });
      const { http, url } = await start({ headers, edgeLimits: { maxRequests: 0 } });
      const Origin = 'https://app.example.com';
      await http.get('/nowhere').set({ Origin }).expect(429).expect('Access-Control-Allow-Origin', Origin);

      const upgrade = get(url, { headers: { Origin, Connection: 'Upgrade', Upgrade: 'websocket' } });
      const [response] = await once(upgrade, 'response');
      response.resume();
      expect(response.headersDistinct).toMatchObject({
        'access-control-allow-origin': [Origin],
        'retry-after': ['7'],
      });
    });

    it.each<[() => unknown, RegExp]>([
      [() => JSON.parse('{'), /^error: The headers option threw/],
      [() => Promise.reject(new Error('late')), /cannot be async/],
      [() => new Map([['X-Bad', 1]]), /plain object/],
      [() => ({ 'X-Bad': 'a\r\nSet-Cookie: b', 'X-Good': 1 }), /"X-Bad" .* left out: Invalid character/],
      [() => ({ 'X Bad': 'a', 'X-Good': 1 }), /"X Bad" .* valid HTTP token/],
      [() => ({ 'X-Bad': {}, 'X-Good': 1 }), /not a string or a number/],
      [() => ({ 'X-Bad': NaN, 'X-Good': 1 }), /not a string or a number/],
    ])('logs %s once, and the request goes on', async (headers, message) => {
      const { http, logs } = await start({ headers, edgeLimits: { maxRequests: 1 } });
      for (const status of [200, 429]) {
        const response = await http.get('/plain').expect(status).expect('X-RateLimit-Limit', '1');
        expect(response.headers).not.toHaveProperty('x-bad');
        expect('x-good' in response.headers).toBe(String(headers).includes('X-Good'));
      }
      expect(logs).toEqual([expect.stringMatching(message)]);
    });
  });

  describe('a threshold', () => {
    async function startWithAlerts() {
      const started = await start({
        policies: { tokens: { maxRequests: 1000, cost: 900, thresholds: [0.8] } },
      });
      const fired: string[] = [];
      started.service.events.subscribe(({ type }) => type === 'threshold' && fired.push(type));
      return { ...started, fired };
    }

    it.each(['/tokens', '/plain'])(
      'on %s goes by the settled cost, of the guard or of enforce()',
      async (path) => {
        const { http, service, fired } = await startWithAlerts();
        inHandler = async (req) => {
          if (path === '/plain') await service.enforce({ req }, 'tokens');
          await service.settle({ req }, Number(req.query.tokens));
        };
        for (const tokens of [10, 10, 780]) {
          expect(fired).toEqual([]);
          await http.get(path).query({ tokens }).expect(200);
          await service.flush();
        }
        expect(fired).toHaveLength(1);
      },
    );

    it.each(['/tokens', '/plain'])(
      'on %s fires for an estimate that stands after its client has left',
      async (path) => {
        const { url, service, fired } = await startWithAlerts();
        const request = get(url + path).on('error', () => {});
        inHandler = async (req) => {
          if (path === '/plain') await service.enforce({ req }, 'tokens');
          request.destroy();
          await once(req.socket, 'close');
        };
        await eventually(() => expect(fired).toHaveLength(1), 20_000);
      },
    );
  });

  it("the manual's count makes the app's own faults free, in an event stream too", async () => {
    const require = () => ({ RateLimitModule: { forRoot: (options) => options } });
    const { plan } = recipe('A monthly quota', { require }, 'metering').rateLimits.policies;
    const { http, service, used } = await start({ count: plan.count });
    const usedAfter = async (path: string, handler: () => unknown) => {
      inHandler = handler;
      await service.reset(ME);
      await http.get(path);
      await service.flush();
      return (await used('default'))[0];
    };
    const failing = (delayMs: number) => timer(delayMs).pipe(map(() => JSON.parse('{')));
    expect([
      await usedAfter('/plain', () => 'fine'),
      await usedAfter('/plain', () => Promise.reject(new BadRequestException())),
      await usedAfter('/events', () => of({ data: 'tick' })),
      await usedAfter('/plain', () => JSON.parse('{')),
      await usedAfter('/events', () => failing(0)),
      await usedAfter('/events', () => failing(30)),
      await usedAfter('/events', () => concat(of({ data: 'tick' }), failing(0))),
    ]).toEqual([1, 1, 1, 0, 0, 0, 0]);

    // Nest cuts the connection of a handler that throws in mid-response. That is no hang-up by the client.
    await http.get('/cut').catch(() => undefined);
    await eventually(async () => expect(await used('default')).toEqual([0]));
  });

  describe('settle({ req })', () => {
    it("takes Node's own request, and gives a bare number to the one limit that sets a cost", async () => {
      const { http, service, used } = await start({ edgeLimits: 'flood' });
      let nodeRequest;
      inMiddleware = (req) => (nodeRequest = req);
      inHandler = () => service.settle({ req: nodeRequest }, 700);
      await http.get('/tokens').expect(200);
      expect(await used('flood', 'default', 'tokens')).toEqual([1, 1, 700]);
    });

    it.each<[string, unknown, object | undefined, number[]]>([
      ['a cost in its policy', 'tokens', undefined, [1, 700, 0]],
      ['a cost of 1', { policy: 'other', cost: 1 }, undefined, [1, 0, 700]],
      ['a cost in its options', 'other', { cost: 5 }, [1, 0, 700]],
      ['no cost', 'other', undefined, [700, 0, 1]],
      ['two costs', ['tokens', 'other'], { cost: 5 }, [700, 5, 5]],
    ])('after enforce() with %s', async (_, limits, options, expected) => {
      const { http, service, used } = await start();
      inHandler = async (req) => {
        await service.enforce({ req }, limits as never, options);
        await service.settle({ req }, 700);
      };
      await http.get('/plain').expect(200);
      expect(await used('default', 'tokens', 'other')).toEqual(expected);
    });

    it.each<[string, object, number[]]>([
      ['/skipped', {}, [1, 0, 0]],
      ['/no-tokens', {}, [1, 1, 0]],
      ['/plain', { policies: { tokens: { cost: 100, skip: () => true } } }, [1, 1, 0]],
      ['/plain', { limits: [], edgeLimits: [] }, [0, 0, 0]],
    ])('does nothing for a limit that %s skips with %j', async (path, options, expected) => {
      const { http, service, used } = await start({
        edgeLimits: 'flood',
        limits: ['default', 'tokens'],
        ...options,
      });
      inHandler = async (req) => {
        await service.settle({ req }, 700);
        await service.settle({ req }, { tokens: 700 });
        return service.settle({ req }, { tokns: 700 }).catch(String);
      };
      await http.get(path).expect(200, /policy: 'tokns' .* No policy has that name/);
      expect(await used('flood', 'default', 'tokens')).toEqual(expected);
    });
  });
});

it('settle() does nothing under overrideGuard', async () => {
  const imports = [RateLimitModule.forRoot({ policies })];
  const module = await Test.createTestingModule({ imports, controllers: [Routes] })
    .overrideGuard(RateLimitGuard)
    .useValue({ canActivate: () => true })
    .compile();
  const app = await module.createNestApplication().listen(0, '127.0.0.1');
  inHandler = (req) => module.get(RateLimitService).settle({ req }, 700);
  await supertest(app).get('/tokens').expect(200);
  await module.close();
  app.close();
});

it("settle() gives a decision's bare number to the limit that sets a cost, even if that one skipped it", async () => {
  const skip = (req) => req.isFree;
  const { service } = await startApp({ policies: { tokens: { maxRequests: 1000, cost: 100, skip } } });
  const limits = ['default', 'tokens'];
  for (const isFree of [true, false])
    await service.settle(await service.consume({ req: { ...ME, isFree } }, limits), 700);
  expect((await service.peek(ME, limits)).limits).toMatchObject([{ used: 2 }, { used: 700 }]);
});

it('warns once of count or resetOnSuccess on a policy that only manual checks use', async () => {
  const own = { login: { count: 'failures', resetOnSuccess: true }, tokens: { count: 'failures' } } as const;
  const { service, logs } = await startApp(
    { count: 'successes', policies: { ...policies, ...own } },
    { controllers: [Routes] },
  );
  for (const name of ['login', 'login', 'tokens', 'other', 'default']) await service.enforce('ada', name);
  expect(logs).toEqual([
    expect.stringMatching(/^warn: count of the policy "login" has no effect .* refund\(decision\)/),
    expect.stringMatching(/^warn: resetOnSuccess of the policy "login" has no effect .* reset\(\)/),
  ]);
});

it("settle() rejects a message's payload that is no object, since it cannot find what that was charged", async () => {
  const { service } = await startService();
  await expect(service.settle({ req: 'text' as any }, 5)).rejects.toThrow('Pass a decision.');
});
