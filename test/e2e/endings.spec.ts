import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { PassThrough } from 'node:stream';
import serverlessExpress from '@codegenie/serverless-express';
import { type CallHandler, Controller, ForbiddenException, Get, Req, Res, Sse } from '@nestjs/common';
import {
  applyDecorators,
  type ArgumentsHost,
  UseFilters,
  type ExecutionContext,
  StreamableFile,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { RateLimit, RateLimitModule, type RateLimitOptions, RateLimitService } from 'nestjs-rate-limits';
import { NEVER, of, startWith, Subject, take, takeUntil } from 'rxjs';
import { Limiter } from '../../src/limiter/limiter.js';
import { PLATFORMS, startApp, statusesOf } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { inputOf, startOn, TRANSPORTS } from '../support/every-transport.js';

const limit = (fields: RateLimitOptions) =>
  RateLimit({ name: 'calls', maxRequests: 1, keyFunction: () => 'ada', beforeGuards: true, ...fields });
const onePlace = (fields: RateLimitOptions = {}) => limit({ strategy: 'concurrency', ...fields });
const usedBy = async (service: RateLimitService) => (await service.peek('ada', 'calls')).used;
const untilUsed = (service: RateLimitService, used: number) =>
  eventually(async () => expect(await usedBy(service)).toBe(used));

/** Work that stalls on the input `slow`, until it is let go. */
function stall<T>(result: T) {
  const inputs: string[] = [];
  let letGo!: () => void;
  const done = new Promise<void>((resolve) => (letGo = resolve));
  const work = async (input: string) => {
    inputs.push(input);
    if (input === 'slow') await done;
    return result;
  };
  return { work, inputs, letGo, begun: () => eventually(() => expect(inputs).toContain('slow')) };
}

const failOnWrong = (input: string) => {
  if (input === 'wrong') throw new ForbiddenException('Wrong.');
  return 'ok';
};

describe.each(TRANSPORTS)('on %s', (transport) => {
  it('a threshold fires when its call has ended, and not for one that was refunded', async () => {
    const onMethod = limit({ count: 'successes', thresholds: [1] });
    const work = (input: string) => (input === 'bad' ? Promise.reject(new ForbiddenException()) : 'ok');
    const { call, events, service } = await startOn(transport, {}, { onMethod, work });
    expect(await call('bad')).toBe('failed');
    await untilUsed(service, 0);
    expect(await call()).toBe('ok');
    await eventually(() => expect(events).toEqual(['allowed', 'allowed', 'threshold']));
  });

  const isHttp = transport === 'Express' || transport === 'Fastify';

  it('a place is held while the handler works, and comes back however the call ends', async () => {
    const slow = stall('ok');
    const guard = {
      canActivate(context: ExecutionContext) {
        if (inputOf(context) === 'thrown') throw new ForbiddenException();
        return inputOf(context) !== 'denied';
      },
    };
    const cache = {
      intercept: (context, next: CallHandler) =>
        inputOf(context) === 'cached' ? of(transport === 'gRPC' ? { text: 'ok' } : 'ok') : next.handle(),
    };
    const { call, calls, service, events } = await startOn(
      transport,
      {},
      {
        onMethod: applyDecorators(onePlace(), UseGuards(guard), UseInterceptors(cache)),
        work: (input) => failOnWrong(input) && slow.work(input),
      },
    );
    const first = call('slow');
    await slow.begun();
    expect(await call()).toBe('refused');
    slow.letGo();
    expect(await first).toBe('ok');
    expect(await calls('wrong denied thrown cached a')).toBe('failed failed failed ok ok');
    expect(await usedBy(service)).toBe(0);
    expect(events).toEqual(['allowed', 'refused', ...Array(5).fill('allowed')]);
  });

  it('neither a hang-up nor an interceptor that gives up frees a place that is at work', async () => {
    const slow = stall('ok');
    const givingUp = new Subject<void>();
    const timeout = { intercept: (_context, next: CallHandler) => next.handle().pipe(takeUntil(givingUp)) };
    const onMethod = applyDecorators(onePlace(), UseInterceptors(timeout));
    const { call, service } = await startOn(transport, {}, { onMethod, work: slow.work });
    const client = new AbortController();
    void call('slow', client);
    await slow.begun();
    client.abort();
    expect(await call()).toBe('refused');
    givingUp.next();
    expect(await call()).toBe('refused');
    slow.letGo();
    await untilUsed(service, 0);
    expect(await call()).toBe('ok');
  });

  it('count as a function gets the error, and over HTTP the status', async () => {
    const count = jest.fn(({ error }) => error !== undefined);
    const { calls } = await startOn(transport, {}, { onMethod: limit({ count }), work: failOnWrong });
    expect(await calls('a a wrong a')).toBe('ok ok failed refused');
    expect(count.mock.calls.map(([{ status, error }]) => [status, error?.message])).toEqual([
      [isHttp ? 200 : undefined, undefined],
      [isHttp ? 200 : undefined, undefined],
      [isHttp ? 403 : undefined, 'Wrong.'],
    ]);
  });

  it('a success is known behind an interceptor that takes only the first value', async () => {
    const first = { intercept: (_context, next: CallHandler) => next.handle().pipe(take(1)) };
    const onMethod = applyDecorators(limit({ count: 'failures' }), UseInterceptors(first));
    const { calls } = await startOn(transport, {}, { onMethod, work: failOnWrong });
    expect(await calls('a a wrong a')).toBe('ok ok failed refused');
  });

  it("count: 'failures' refunds an interceptor's answer, which resets nothing", async () => {
    const cache = {
      intercept: (context, next: CallHandler) =>
        inputOf(context) === 'cached' ? of(transport === 'gRPC' ? { text: 'ok' } : 'ok') : next.handle(),
    };
    const failures = limit({ maxRequests: 2, count: 'failures', resetOnSuccess: true });
    const onMethod = applyDecorators(failures, UseInterceptors(cache));
    const { calls } = await startOn(transport, {}, { onMethod, work: failOnWrong });
    expect(await calls('wrong cached cached cached wrong cached')).toBe('failed ok ok ok failed refused');
  });

  it("count: 'successes' refunds a call that a guard turned away, over HTTP only", async () => {
    const guard = { canActivate: (context) => inputOf(context) !== 'denied' };
    const onMethod = applyDecorators(limit({ count: 'successes' }), UseGuards(guard));
    const { calls } = await startOn(transport, {}, { onMethod });
    expect(await calls('denied a a')).toBe(isHttp ? 'failed ok refused' : 'failed refused refused');
  });

  // A message outlives its sender's connection.
  if (transport.includes('microservice')) return;

  it('a handler does not run once its client has left and its place is gone', async () => {
    const guard = stall(true);
    const handler = stall('ok');
    const onMethod = applyDecorators(
      onePlace(),
      UseGuards({ canActivate: (context) => guard.work(inputOf(context)) }),
    );
    const { call, service, events } = await startOn(transport, {}, { onMethod, work: handler.work });
    const client = new AbortController();
    void call('slow', client);
    await guard.begun();
    client.abort();
    await untilUsed(service, 0);
    guard.letGo();
    expect(await call()).toBe('ok');
    expect(handler.inputs).toEqual(['a']);
    expect(events).toEqual(['allowed', 'allowed']);
  });

  it('a waiting client that hangs up leaves the queue, and the next is served', async () => {
    const slow = stall('ok');
    const { call, app, logs } = await startOn(
      transport,
      {},
      { onMethod: onePlace({ maxWaitMs: 60_000 }), work: slow.work },
    );
    const untilWaiting = (count: number) =>
      eventually(() => expect(app.get(Limiter).waitingRoom.size).toBe(count));
    const first = call('slow');
    await slow.begun();
    const client = new AbortController();
    void call('leaves', client);
    await untilWaiting(1);
    const last = call('stays');
    await untilWaiting(2);
    client.abort();
    await untilWaiting(1);
    slow.letGo();
    expect([await first, await last]).toEqual(['ok', 'ok']);
    expect(slow.inputs).toEqual(['slow', 'stays']);
    expect(logs).toEqual([]);
  });
});

class LoginPage {
  catch(_error: unknown, host: ArgumentsHost) {
    host.switchToHttp().getResponse().status(200).send('Try again.');
  }
}

describe.each(PLATFORMS)('a response on %s', (platform) => {
  async function start(decorator: MethodDecorator, options = {}) {
    const body = new PassThrough();
    const requests: object[] = [];
    @Controller()
    class Exports {
      @Get('file') @decorator file() {
        body.write('start');
        return new StreamableFile(body);
      }
      @Get('own') @decorator own(@Res() res: any) {
        body.pipe(res.raw ?? res).write('start');
      }
      @Get('drained') @decorator async drained(@Res() res: any) {
        const raw = res.raw ?? res;
        for (;;) if (!raw.write(Buffer.alloc(65_536))) await once(raw, 'drain');
      }
      @Get('late') @decorator async late(@Res() res: any) {
        await once(res.raw ?? res, 'close');
        await this.drained(res);
      }
      @Get('busy') @decorator busy() {
        return once(body.resume(), 'end');
      }
      @Get('page') @decorator @UseGuards({ canActivate: () => false }) @UseFilters(new LoginPage()) page() {}
      @Sse('events') @decorator events() {
        return NEVER.pipe(startWith({ data: 'start' }));
      }
      @Get('plain') @decorator plain(@Req() req: object) {
        requests.push(req);
      }
    }
    return { body, requests, ...(await startApp(options, { platform, controllers: [Exports] })) };
  }

  it.each(['file', 'own'])('/%s holds its place until it is complete', async (path) => {
    const { url, body, service } = await start(onePlace());
    const response = await fetch(`${url}/${path}`);
    expect(await usedBy(service)).toBe(1);
    body.end();
    await response.text();
    await untilUsed(service, 0);
  });

  it.each(['file', 'own', 'events'])('/%s gives its place back when the client leaves', async (path) => {
    const { url, service } = await start(onePlace());
    const response = await fetch(`${url}/${path}`);
    expect(await usedBy(service)).toBe(1);
    await response.body!.cancel();
    await untilUsed(service, 0);
  });

  describe('after its client has left', () => {
    afterEach(() => jest.useRealTimers());

    /** Asks for `path` and hangs up. Gives the places in use after two leases, and after four. */
    async function abandon(path: string, options = {}, decorator = onePlace({ leaseSeconds: 10 })) {
      const { url, app, service, clock } = await start(decorator, options);
      jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'performance', 'hrtime', 'Date'] });
      const socket = connect(Number(new URL(url).port), '127.0.0.1');
      socket.write(`GET /${path} HTTP/1.1\r\nHost: shop\r\n\r\n`);
      const [, response] = await once(app.getHttpServer(), 'request');
      await untilUsed(service, 1);
      socket.destroy();
      await once(response, 'close');
      const usedAfterTwoLeases = async () => {
        for (let second = 0; second < 20; second++) {
          clock.advance(1000);
          await jest.advanceTimersByTimeAsync(1000);
        }
        return usedBy(service);
      };
      return [await usedAfterTwoLeases(), await usedAfterTwoLeases()];
    }

    it.each(['drained', 'late'])(
      '/%s, which waits for drain, loses its place within four leases',
      async (path) => {
        expect(await abandon(path)).toEqual([1, 0]);
      },
    );

    it('the same holds for a place at the edge', async () => {
      const edgeLimits = {
        name: 'calls',
        strategy: 'concurrency',
        leaseSeconds: 10,
        keyFunction: () => 'ada',
      };
      expect(await abandon('drained', { edgeLimits }, RateLimit(5, 60))).toEqual([1, 0]);
    });

    it('a handler that is at work and has sent nothing keeps its place', async () => {
      expect(await abandon('busy')).toEqual([1, 1]);
    });
  });

  it('that is written to the raw response has the headers', async () => {
    const { http, body } = await start(limit({ maxRequests: 5 }));
    body.end();
    await http.get('/own').expect(200).expect('X-RateLimit-Remaining', '4');
  });

  it('that a guard turned away counts as a failure, though a filter answers it with 200', async () => {
    const { http } = await start(limit({ count: 'failures' }));
    await http.get('/page').expect(200).expect('X-RateLimit-Remaining', '0');
    await http.get('/plain').expect(429);
  });

  it('that is queued behind another on a connection that closes gives its place back', async () => {
    const { url, service } = await start(onePlace({ maxRequests: 20 }));
    const socket = connect(Number(new URL(url).port), '127.0.0.1');
    socket.write(
      ['own', ...Array(12).fill('plain')]
        .map((path) => `GET /${path} HTTP/1.1\r\nHost: shop\r\n\r\n`)
        .join(''),
    );
    await untilUsed(service, 13);
    socket.destroy();
    await untilUsed(service, 0);
  });

  it('can be settled after it has ended, beside a limit at the edge', async () => {
    const { http, service, requests } = await start(limit({ maxRequests: 100, cost: 10 }), {
      edgeLimits: { name: 'flood' },
    });
    await http.get('/plain').expect(200);
    await service.settle({ req: requests[0] }, 70);
    expect(await usedBy(service)).toBe(70);
  });

  it.each<[RateLimitOptions, object]>([
    [
      { period: 'day', maxRequests: 5 },
      {
        'ratelimit-policy': '"calls";q=5;w=86400',
        ratelimit: '"calls";r=4;t=86400',
        'x-ratelimit-limit': '5',
      },
    ],
    [
      { strategy: 'concurrency', maxRequests: 2 },
      {
        'ratelimit-policy': '"calls";q=2;qu="concurrent-requests"',
        ratelimit: '"calls";r=1',
        'x-ratelimit-limit': '2',
      },
    ],
    [{ maxRequests: Infinity }, {}],
  ])('has the headers of %j', async (fields, expected) => {
    const { http } = await start(limit(fields), { ietfHeaders: 'draft-10' });
    const { headers } = await http.get('/plain');
    const names = ['ratelimit-policy', 'ratelimit', 'x-ratelimit-limit'];
    expect(Object.fromEntries(names.map((name) => [name, headers[name]]))).toEqual(expected);
  });
});

it("count: 'failures' and edgeLimits hold under serverless-express, whose response never closes", async () => {
  const onMethod = limit({ count: 'failures' });
  const { app } = await startOn(
    'Express',
    { edgeLimits: { maxRequests: 5 } },
    { onMethod, work: failOnWrong },
  );
  const handler: any = serverlessExpress({ app: app.getHttpAdapter().getInstance() });
  const invoke = async (rawPath: string, input: string) => {
    const requestContext = { http: { method: 'GET', path: rawPath, sourceIp: '203.0.113.1' } };
    const event = { version: '2.0', rawPath, rawQueryString: `input=${input}`, headers: {}, requestContext };
    return { status: (await handler(event, {})).statusCode };
  };
  expect(await statusesOf(4, (i) => invoke('/', i === 2 ? 'wrong' : 'a'))).toEqual([200, 200, 403, 429]);
  expect(await statusesOf(2, () => invoke('/nowhere', ''))).toEqual([404, 429]);
});

it('over HTTP/2, a stream that the client cancels stays spent, and gives its place back', async () => {
  const slow = stall('ok');
  @Controller()
  class Host {
    @Get(':input')
    @onePlace()
    @limit({ name: 'failures', count: 'failures' })
    say(@Req() req: any) {
      return slow.work(req.params.input);
    }
  }
  const imports = [RateLimitModule.forRoot({ clock: () => 0, logRefusals: false })];
  const module = await Test.createTestingModule({ imports, controllers: [Host] }).compile();
  const app = module.createNestApplication(new FastifyAdapter({ http2: true }));
  await app.listen(0, '127.0.0.1');
  const session = connectHttp2(await app.getUrl());
  const statusOf = async (path: string) =>
    (await once(session.request({ ':path': path }).resume(), 'response'))[0][':status'];
  try {
    expect([await statusOf('/a'), await statusOf('/a')]).toEqual([200, 200]);
    const stream = session.request({ ':path': '/slow' });
    await slow.begun();
    stream.destroy();
    expect(await statusOf('/a')).toBe(429);
    slow.letGo();
    await untilUsed(app.get(RateLimitService), 0);
    expect(await statusOf('/a')).toBe(429);
  } finally {
    session.destroy();
    await app.close();
  }
});
