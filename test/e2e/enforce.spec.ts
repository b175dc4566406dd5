import { setTimeout as sleep } from 'node:timers/promises';
import { ApolloDriver } from '@nestjs/apollo';
import {
  type CallHandler,
  Catch,
  Controller,
  type ExecutionContext,
  Get,
  HttpException,
  Injectable,
  type MiddlewareConsumer,
  Module,
  Req,
  Res,
  Sse,
  UseFilters,
  UseInterceptors,
} from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { BaseRpcExceptionFilter, ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import * as Sentry from '@sentry/nestjs';
import { SentryGlobalFilter } from '@sentry/nestjs/setup';
import { RateLimit, RateLimitExceededException, RateLimitService, SkipRateLimit } from 'nestjs-rate-limits';
import { lastValueFrom, of } from 'rxjs';
import { PLATFORMS, startApp, startMicroservice } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { startOn, TRANSPORTS } from '../support/every-transport.js';
import { freePort } from '../support/free-port.js';
import { fakeStore } from '../support/limiter.js';

const policies = { manual: { maxRequests: 2 } };

@Injectable()
class Enforcing {
  constructor(private readonly limits: RateLimitService) {}

  async intercept(context: ExecutionContext, next: CallHandler) {
    await this.limits.enforce({ req: context.switchToHttp().getRequest() }, 'manual');
    return next.handle();
  }

  async use(req, _res, next) {
    await this.limits.enforce({ req }, 'manual');
    next();
  }
}

@Controller()
class Routes {
  constructor(private readonly limits: RateLimitService) {}

  @Get('returned') async returned(@Req() req) {
    await this.limits.enforce({ req }, 'manual');
  }

  @Get('unguarded') @SkipRateLimit() unguarded(@Req() req) {
    return this.returned(req);
  }

  @Get('sent') async sent(@Req() req, @Res() res) {
    await this.returned(req);
    res.send('sent');
  }

  @Get('raw') async raw(@Req() req, @Res() res) {
    await this.returned(req);
    (res.raw ?? res).end('raw');
  }

  @Get('middleware') middleware() {}

  @Get('tighter') @RateLimit(1, 60) tighter(@Req() req) {
    return this.returned(req);
  }

  @Sse('intercepted') @UseInterceptors(Enforcing) intercepted() {
    return of({ data: 'tick' });
  }

  @Sse('awaited') async awaited(@Req() req) {
    await this.returned(req);
    return of({ data: 'tick' });
  }

  @Sse('guarded') @RateLimit('manual') guarded() {
    return of({ data: 'tick' });
  }
}

@Module({})
class WithMiddleware {
  configure(consumer: MiddlewareConsumer) {
    consumer.apply(Enforcing).forRoutes('middleware');
  }
}

describe.each(PLATFORMS)('on %s', (platform) => {
  const start = (options = {}) =>
    startApp({ policies, ...options }, { platform, controllers: [Routes], imports: [WithMiddleware] });

  it.each(['returned', 'unguarded', 'sent', 'raw', 'middleware', 'intercepted', 'awaited', 'guarded'])(
    '/%s has the headers when it is admitted, and then a 429',
    async (path) => {
      const { http } = await start();

      for (const remaining of ['1', '0']) {
        const response = http.get(`/${path}`).expect(200).expect('X-RateLimit-Limit', '2');
        await response.expect('X-RateLimit-Remaining', remaining);
      }
      await http.get(`/${path}`).expect(429).expect('Retry-After', '60').expect('Content-Type', /json/);
    },
  );

  it('on a shared store, only a check in an interceptor comes too late to refuse a stream', async () => {
    const { storage, link } = fakeStore();
    link.before = () => sleep(10);
    const { http, service } = await start({ storage });
    // Each refusal is the store's own, and not one that this process remembers.
    const refuse = async (path: string) => {
      await service.reset({ ip: '127.0.0.1' }, 'manual');
      await service.consume({ ip: '127.0.0.1' }, 'manual', { cost: 2 });
      return http.get(path);
    };

    expect(await refuse('/guarded')).toMatchObject({ status: 429 });
    expect(await refuse('/awaited')).toMatchObject({ status: 429 });
    const { status, text } = await refuse('/intercepted');
    expect([status, text]).toEqual([200, expect.stringMatching(/event: error\n.*data: Too many requests/s)]);
  });

  it("keeps the guard's headers if its limit is the tighter, and lists both", async () => {
    const { http } = await start({ ietfHeaders: 'draft-10' });

    await http
      .get('/tighter')
      .expect('X-RateLimit-Limit', '1')
      .expect('RateLimit-Policy', '"Routes.tighter";q=1;w=60, "manual";q=2;w=60');
  });

  it.each([{ enabled: false }, { exempt: 'loopback' }, { shadow: true }])(
    '%j writes none',
    async (options) => {
      const { http } = await start(options);

      expect((await http.get('/returned').expect(200)).headers).not.toHaveProperty('x-ratelimit-limit');
    },
  );
});

it("outside HTTP, the app's filters get enforce()'s own exception, and the default filter translates it", async () => {
  @Catch(RateLimitExceededException)
  class Answering {
    catch({ decision }: RateLimitExceededException) {
      return of(`wait ${decision.retryAfterMs}`);
    }
  }
  @Catch()
  class Delegating extends BaseRpcExceptionFilter {}
  @Controller()
  class Handlers {
    constructor(private readonly limits: RateLimitService) {}
    @MessagePattern('answered') @UseFilters(new Answering()) answered() {
      return this.limits.enforce('ada');
    }
    @MessagePattern('delegated') @UseFilters(new Delegating()) delegated() {
      return this.limits.enforce('ada');
    }
  }
  const tcp = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } } as const;
  await startMicroservice({ maxRequests: 0 }, { controllers: [Handlers] }, tcp);
  const client = ClientProxyFactory.create(tcp);
  const send = (pattern: string) => lastValueFrom(client.send(pattern, {})).catch((error) => error);

  const answers = await Promise.all([send('answered'), send('delegated')]).finally(() => client.close());

  expect(answers).toMatchObject(['wait 60000', { statusCode: 429 }]);
});

describe("behind Sentry's filter", () => {
  const reports: unknown[] = [];
  beforeAll(() => {
    // Sentry warns that it cannot instrument modules under jest.
    const warn = jest.spyOn(console, 'warn').mockImplementation(() => {});
    Sentry.init({
      dsn: 'http://key@127.0.0.1/1',
      defaultIntegrations: false,
      skipOpenTelemetrySetup: true,
      transport: () => ({ send: async () => ({}), flush: async () => true }),
      beforeSend: (event) => (reports.push(event.exception?.values?.[0].value), null),
    });
    warn.mockRestore();
  });
  afterAll(() => Sentry.close());

  it("GraphQL keeps its code and logs nothing, and a filter for HTTP's errors does not get the guard's", async () => {
    @Catch(HttpException)
    class ForHttp {
      catch() {
        throw new Error('A filter for HTTP got it.');
      }
    }
    @Resolver()
    @UseFilters(new SentryGlobalFilter())
    class Fields {
      constructor(private readonly limits: RateLimitService) {}
      @Query() @RateLimit(0, 60) guarded() {}
      @Query() enforced() {
        return this.limits.enforce('ada', { maxRequests: 0 });
      }
    }
    @Resolver()
    class Others {
      @Query() @RateLimit(0, 60) @UseFilters(ForHttp) typed() {}
    }
    const typeDefs = 'type Query { guarded: Int, enforced: Int, typed: Int }';
    const imports = [GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs })];
    const { http, logs } = await startApp({ logRefusals: false }, { imports, providers: [Fields, Others] });

    const { body } = await http.post('/graphql').send({ query: '{ guarded enforced typed }' });

    expect(body.errors.map(({ extensions }) => extensions.code)).toEqual(Array(3).fill('RATE_LIMITED'));
    await Sentry.flush();
    expect([...logs, ...reports]).toEqual([]);
  });

  it.each(TRANSPORTS.filter((name) => !name.includes('without')))(
    'on %s, the guard and enforce() give their refusal, and only a fault is reported',
    async (transport) => {
      const onMethod = RateLimit({ maxRequests: 2, keyFunction: () => 'ada' });
      const work = (input: string) =>
        input === 'faulty'
          ? Promise.reject(new Error('A fault.'))
          : service.enforce('bob', { maxRequests: 0 });
      const providers = [{ provide: APP_FILTER, useClass: SentryGlobalFilter }];
      const onClass = /Socket|ws/.test(transport) ? UseFilters(new SentryGlobalFilter()) : undefined;
      const { call, calls, service } = await startOn(
        transport,
        {},
        { onClass, onMethod, work },
        { providers },
      );

      // On `ws`, Sentry's filter sends the client nothing for a fault.
      const faulty = new AbortController();
      void call('faulty', faulty);
      await eventually(() => expect(reports).toEqual(['A fault.']));
      faulty.abort();
      expect(await calls('enforced guarded')).toBe('refused refused');
      await Sentry.flush();
      expect(reports.splice(0)).toEqual(['A fault.']);
    },
  );
});
