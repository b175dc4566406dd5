import { Catch, Controller, Get, HttpException, Inject, Injectable, Module, Scope } from '@nestjs/common';
import { applyDecorators, Post, UseFilters, UseGuards, UseInterceptors } from '@nestjs/common';
import { APP_FILTER, APP_GUARD, NestFactory, REQUEST } from '@nestjs/core';
import { ResolveField, Resolver } from '@nestjs/graphql';
import { MessagePattern } from '@nestjs/microservices';
import { NoFilesInterceptor } from '@nestjs/platform-express';
import { SkipThrottle, Throttle, ThrottlerException, ThrottlerModule } from '@nestjs/throttler';
import { RateLimit, RateLimitGuard, RateLimitModule } from 'nestjs-rate-limits';
import { type RateLimitModuleAsyncOptions, SkipRateLimit } from 'nestjs-rate-limits';
import { createRateLimiter } from 'nestjs-rate-limits/limiter';
import { PLATFORMS, startApp, startService, statusesOf } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { startOn, TRANSPORTS } from '../support/every-transport.js';

@Injectable({ scope: Scope.REQUEST })
class Tenant {
  createRateLimitOptions() {
    return {};
  }
}

@Injectable()
class Plans {
  constructor(@Inject(Tenant) readonly tenant: Tenant) {}
}

@Injectable({ scope: Scope.TRANSIENT })
class Transient {}

@Module({ providers: [Tenant, Plans, Transient], exports: [Tenant, Plans, Transient] })
class TenantModule {}

async function init(options: RateLimitModuleAsyncOptions) {
  @Module({ imports: [RateLimitModule.forRootAsync({ imports: [TenantModule], ...options })] })
  class AppModule {}
  const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
  await (await app.init()).close();
}

const useFactory = () => ({});

it.each<[string, RateLimitModuleAsyncOptions]>([
  ['Tenant', { inject: [Tenant], useFactory }],
  ['Plans → Tenant', { inject: [Transient, Plans], useFactory }],
  ['REQUEST', { inject: [REQUEST], useFactory }],
  ['Tenant', { useClass: Tenant }],
  ['Tenant', { useExisting: Tenant }],
])('options that depend on the request fail start-up, naming %s', async (names, options) => {
  await expect(init(options)).rejects.toThrow(
    `forRootAsync() depends on a request-scoped provider (${names})`,
  );
});

it('options may depend on a transient provider', async () => {
  await expect(init({ inject: [Transient], useFactory })).resolves.toBeUndefined();
});

describe('decorators of @nestjs/throttler', () => {
  @Controller()
  class Login {
    @Get('a') @Throttle({ short: { limit: 1 }, long: { limit: 9 } }) login() {}
    @Get('b') @SkipThrottle() health() {}
    @Get('c') plain() {}
  }
  @Controller('orders')
  @Throttle({ default: { limit: 1 } })
  class Orders {
    @Get('a') list() {}
    @Get('b') show() {}
  }
  const controllers = [Login, Orders];

  it('get one warning each when they are left behind', async () => {
    expect((await startApp({}, { controllers })).logs).toEqual([
      expect.stringMatching(/^warn: @Throttle\(\) on Login.login has no effect.* @RateLimit\(\)/),
      expect.stringMatching(/^warn: @SkipThrottle\(\) on Login.health .* @SkipRateLimit\(\)/),
      expect.stringMatching(/^warn: @Throttle\(\) on Orders has/),
    ]);
  });

  it('get none while the app has ThrottlerModule', async () => {
    expect((await startApp({}, { controllers, imports: [ThrottlerModule.forRoot()] })).logs).toEqual([]);
  });
});

function controllerWith(...decorators) {
  @Controller()
  class Orders {
    list() {}
  }
  const descriptor = Object.getOwnPropertyDescriptor(Orders.prototype, 'list');
  const decorated = Reflect.decorate(decorators, Orders.prototype, 'list', descriptor);
  Object.defineProperty(Orders.prototype, 'list', decorated);
  return { controllers: [Orders] };
}

const logsOf = async (options, metadata?) => (await startService(options, metadata)).logs;
const one = (pattern: RegExp) => [expect.stringMatching(pattern)];

describe('a filter for ThrottlerException', () => {
  @Catch(ThrottlerException)
  class OldFilter {
    catch() {}
  }
  @Catch(ThrottlerException, HttpException)
  class WideFilter {
    catch() {}
  }
  const providers = [{ provide: APP_FILTER, useClass: OldFilter }];

  it.each([
    ['as a provider', { providers }],
    ['for each request', { providers: [{ ...providers[0], scope: Scope.REQUEST }] }],
    ['in main.ts', { configure: (app) => app.useGlobalFilters(new OldFilter()) }],
    ['on a route, and as a provider', { providers, ...controllerWith(Get(), UseFilters(OldFilter)) }],
    ['on a route', controllerWith(Get(), UseFilters(new OldFilter()))],
  ])('gets one warning when it is bound %s', async (_, metadata) => {
    const { logs } = await startApp({}, metadata);

    expect(logs.filter((line) => line.includes('OldFilter'))).toEqual(
      one(/@Catch\(ThrottlerException\) on OldFilter .* @Catch\(RateLimitExceededException\)/),
    );
  });

  it('gets none while it can still fire', async () => {
    expect(await logsOf({}, { providers, imports: [ThrottlerModule.forRoot()] })).toEqual([]);
    expect(await logsOf({ exceptionFactory: () => new ThrottlerException() }, { providers })).toEqual([]);
    expect(await logsOf({}, controllerWith(Get(), UseFilters(WideFilter)))).toEqual([]);
  });
});

describe('settings', () => {
  it.each([
    [
      { maxRequests: '10.000' },
      /maxRequests: '10.000' in RateLimitModule.forRoot\(\) is read as 10,.* 10000/,
    ],
    [{ policies: { a: { windowSeconds: '3.600' } } }, /'3.600' in policies.a .* read as 3.6,.* Write 3600/],
    [{ limits: [{ cost: ' 1.000' }] }, /cost: '1.000' in limits of .* read as 1,/],
    [{ edgeLimits: { maxRequests: '5.000' } }, /'5.000' in edgeLimits of/],
    [{ blockSeconds: '86,400' }, /'86,400' .* first of 86 seconds. Write 86400 .* '86, 400'/],
    [{ blockSeconds: '3,600' }, /Write 3600 for one block/],
    [{ blockSeconds: '10,800' }, /Write 10800 for one block/],
    [{ period: 'day', timeZone: 'BST' }, /timeZone: 'BST' .* read as Asia\/Dhaka.* IANA/],
    [{ period: 'day', timeZone: 'est' }, /timeZone: 'est' .* summer time/],
    [{ windowSeconds: 60_000 }, /windowSeconds: 60000 .* about 17 hours.* write 60\./],
    [{ blockSeconds: [60, 900_000] }, /blockSeconds: 900000 .* write 900\./],
    [{ maxRequests: Infinity, thresholds: [0.8] }, /"default" has thresholds that never fire/],
    [{ policies: { a: { maxRequests: Infinity, thresholds: 1 } } }, /"a" has thresholds .* shadow: true/],
    [{ policies: { a: { cost: 100 } } }, /"a" has no room .* cost of 100 .* maxRequests of 60/],
    [{ count: 'successes', resetOnSuccess: true }, /"default" never fills/],
  ])('%j get one warning', async (options, warning) => {
    expect(await logsOf(options)).toEqual(one(warning));
  });

  it.each([
    { maxRequests: '10,000', windowSeconds: '0.500', blockSeconds: '60, 300', thresholds: '0.800,1.000' },
    { blockSeconds: '60,300,900', policies: { a: { blockSeconds: '30,120' } } },
    { windowSeconds: 18_000, blockSeconds: [1000, 86_400, 50 * 86_400] },
    { period: 'day', timeZone: 'UTC', policies: { a: { timeZone: 'Asia/Dhaka' }, b: { timeZone: 'CET' } } },
    { thresholds: [0.8], policies: { unlimited: { maxRequests: Infinity } } },
    { thresholds: [0.8], maxRequests: () => Infinity },
    { cost: 100, limits: ['a'], policies: { a: { maxRequests: 1000 }, closed: { maxRequests: 0 } } },
    { maxRequests: '10.000', enabled: false },
  ])('%j get none', async (options) => {
    expect(await logsOf(options)).toEqual([]);
  });

  it('are checked in decorators, and more strictly beside leftovers of throttler', async () => {
    expect(await logsOf({}, controllerWith(Get(), RateLimit('10.000')))).toEqual(
      one(/'10.000' in @RateLimit\(\) on Orders.list/),
    );
    expect(await logsOf({}, controllerWith(Get(), RateLimit(2, 10_000)))).toEqual([]);
    for (const ms of [10_000, 60_000])
      expect(await logsOf({}, controllerWith(Get(), RateLimit(2, ms), SkipThrottle()))).toEqual([
        expect.stringContaining('@SkipThrottle()'),
        expect.stringMatching(`${ms} in @RateLimit\\(\\) on Orders.list .* write ${ms / 1000}\\.`),
      ]);
  });

  it('are checked without Nest', async () => {
    const written = jest.spyOn(console, 'error').mockImplementation(() => {});
    await (await createRateLimiter({ maxRequests: '10.000' })).close();
    const lines = written.mock.calls.map((call) => call.join(' '));
    written.mockRestore();

    expect(lines).toEqual(one(/'10.000' in createRateLimiter\(\)/));
  });

  it.each(['true', 'ON', '1', true])('headerPrefix: %p gives the usual headers', async (headerPrefix) => {
    const { http } = await startApp({ headerPrefix } as never, controllerWith(Get()));

    await http.get('/').expect('X-RateLimit-Limit', '60');
  });
});

const Wrap = (): MethodDecorator => (_target, _key, descriptor: PropertyDescriptor) => {
  const original = descriptor.value;
  descriptor.value = function (...args) {
    return original.apply(this, args);
  };
};

describe('decorators', () => {
  it('hold on both sides of one that replaces the method', async () => {
    const metadata = controllerWith(Get(), RateLimit(3, 3600), Wrap(), RateLimit(2, 60));
    // The second app finds the metadata that the first has restored.
    for (let round = 0; round < 2; round++) {
      const { http, clock } = await startApp({ logRefusals: false }, metadata);
      expect(await statusesOf(3, () => http.get('/'))).toEqual([200, 200, 429]);
      clock.advance(60_000);
      expect(await statusesOf(2, () => http.get('/'))).toEqual([200, 429]);
    }
  });

  it('get a warning on a class with no handler, however it is provided', async () => {
    @RateLimit(1, 60)
    class Processor {
      process() {}
    }
    class Mailer {
      @RateLimit(1, 60) send() {}
    }
    @RateLimit(1, 60)
    class Scheduled {}
    const providers = [
      Processor,
      { provide: 'mailer', useFactory: async () => new Mailer() },
      { provide: 'scheduled', useValue: new Scheduled() },
      { provide: 'alias', useExisting: Processor },
      ...[null, 1, Object.create(null), () => {}].map((useValue, i) => ({ provide: `${i}`, useValue })),
    ];
    const [warning, ...others] = await logsOf({}, { providers });

    expect(others).toEqual([]);
    expect(/Not limited: (.*?)\. .* RateLimitService/.exec(warning)![1].split(', ').sort()).toEqual([
      'Mailer.send',
      'Processor',
      'Scheduled',
    ]);
  });

  it('get a warning on a resolver class that has only fields', async () => {
    @Resolver('Author')
    @RateLimit(1, 60)
    class Authors {
      @ResolveField('posts') posts() {}
    }

    expect(await logsOf({}, { providers: [Authors] })).toEqual(one(/Not limited: Authors.posts\. .* field/));
  });

  it('get a warning when the guard is bound with no limit to check', async () => {
    const guard = UseGuards(RateLimitGuard);

    expect(await logsOf({ limits: [] }, controllerWith(Get(), guard))).toEqual(
      one(/Not limited: Orders.list\. .* Replace it with @RateLimit\(\)/),
    );
    expect(await logsOf({}, controllerWith(MessagePattern('a'), guard))).toEqual(one(/Orders.list/));
    expect(await logsOf({}, controllerWith(Get(), guard))).toEqual([]);
    for (const decorators of [[], [guard, RateLimit()], [guard, SkipRateLimit()]])
      expect(await logsOf({ limits: [] }, controllerWith(Get(), ...decorators))).toEqual([]);
  });

  it('get a warning when an override leaves them behind', async () => {
    class Base {
      @Get('a') @RateLimit(1, 60) lost() {}
      @Get('b') @RateLimit(1, 60) repeated() {}
      @Get('c') @RateLimit(1, 60) skipped() {}
      @Get('d') @RateLimit(1, 60) inherited() {}
      @Get('e') plain() {}
    }
    class Middle extends Base {}
    @Controller()
    class Sub extends Middle {
      @Get('a') override lost() {}
      @Get('b') @RateLimit(5, 60) override repeated() {}
      @Get('c') @SkipRateLimit() override skipped() {}
      @Get('e') override plain() {}
    }

    expect(await logsOf({}, { controllers: [Sub] })).toEqual(one(/^warn: Sub.lost overrides .* Repeat/));
  });

  it('get a warning when they skip a limit of the edge', async () => {
    const options = { policies: { flood: {} }, edgeLimits: ['flood'] };

    expect(await logsOf(options, controllerWith(Get(), SkipRateLimit('flood')))).toEqual(
      one(/@SkipRateLimit\('flood'\) on Orders.list has no effect.* skip function/),
    );
    expect(await logsOf(options, controllerWith(Get(), SkipRateLimit()))).toEqual([]);
  });

  describe("on a hybrid app's message handler", () => {
    const limit = { keyFunction: (data) => data.userId };
    const pattern = MessagePattern('a');

    it('get a warning if they come from another copy of the package', async () => {
      let copy;
      jest.isolateModules(() => void (copy = jest.requireActual('../../src/nest/rate-limit.decorator')));

      expect((await startApp({}, controllerWith(pattern, copy.RateLimit(limit)))).logs).toEqual(
        one(/Not limited: Orders.list\. .* two copies of nestjs-rate-limits/),
      );
      expect((await startApp({}, controllerWith(Get(), copy.RateLimit(limit)))).logs).toEqual([]);
    });

    it('get a warning if a wrapper drops their guard', async () => {
      expect((await startApp({}, controllerWith(pattern, Wrap(), RateLimit(limit)))).logs).toEqual(
        one(/Not limited: Orders.list\. .* Move @RateLimit\(\) above/),
      );
      expect((await startApp({}, controllerWith(pattern, RateLimit(limit), Wrap()))).logs).toEqual([]);
    });
  });
});

describe('a function that runs too early', () => {
  /** Optional auth: a request that names nobody passes too. */
  const auth = {
    canActivate(context) {
      const req = context.switchToHttp().getRequest();
      const { user, account } = req.headers;
      if (user) req.user = { id: user, quota: 5, isAdmin: true };
      if (account) req.account = { id: account };
      return true;
    },
  };
  const roles = { canActivate: () => true };
  const keyFunction = (req) => req.user?.id;
  const AFTER_GUARDS = one(/^warn: On Orders.list, \w+ of the policy "default" .* afterGuards: true/);

  async function logsAfterVisits(options, metadata) {
    const { http, logs } = await startApp(options, metadata);
    await statusesOf(5, () => http.get('/').expect(200));
    expect(logs).toEqual([]);
    await statusesOf(4, (index) =>
      http
        .get('/')
        .set({ user: `user${index}`, account: 'a' })
        .expect(200),
    );
    return logs;
  }

  it.each([
    { keyFunction },
    { keyFunction, beforeGuards: true },
    { keyFunction: async (req) => req.user?.id ?? req.ip },
    { keyFunction: (req) => `user:${req.user?.id}` },
    { keyFunction: ({ user }) => user?.id ?? 'anonymous' },
    { keyFunction: (req) => keyFunction(req) },
    { keyFunction: (req) => req.account?.id },
    { maxRequests: (req) => req.user?.quota ?? 100 },
    { windowSeconds: (req) => (req.user ? 10 : 60) },
    { keyFunction, windowSeconds: () => 60 },
    { cost: (req) => (req.user ? 2 : 1) },
    { skip: (req) => req.user?.isAdmin },
    { skip: (req) => !req.user },
    { period: 'day', timeZone: (req) => req.user && 'Asia/Tokyo' },
  ])('gets one warning that names the route and afterGuards, case %#', async (options) => {
    expect(await logsAfterVisits(options, controllerWith(Get(), UseGuards(auth)))).toEqual(AFTER_GUARDS);
  });

  it.each(PLATFORMS)('gets it behind useGlobalGuards and at the edge, on %s', async (platform) => {
    const app = () => ({ ...controllerWith(Get()), platform, configure: (app) => app.useGlobalGuards(auth) });

    expect(await logsAfterVisits({ keyFunction }, app())).toEqual(AFTER_GUARDS);
    expect(await logsAfterVisits({ edgeLimits: { keyFunction } }, app())).toEqual(
      one(/On Orders.list, keyFunction of the policy "edge" .* from edgeLimits to limits/),
    );
  });

  it.each([
    ['afterGuards', { afterGuards: true }, [UseGuards(auth)], []],
    ['no guard', {}, [], []],
    ['a global guard ahead of it', {}, [], [{ provide: APP_GUARD, useValue: auth }]],
  ])('gets none with %s, and is called once a request', async (_, options, decorators, providers) => {
    const counted = jest.fn(keyFunction);
    const metadata = { ...controllerWith(Get(), ...decorators), providers };

    expect(await logsAfterVisits({ keyFunction: counted, ...options }, metadata)).toEqual([]);
    expect(counted).toHaveBeenCalledTimes(9);
  });

  it('gets none if its key needs nothing from the guards behind it, and is seldom asked twice', async () => {
    const counted = jest.fn((req) => req.headers.key);
    const { http, logs } = await startApp(
      { keyFunction: counted },
      controllerWith(Get(), UseGuards(auth, roles)),
    );

    await statusesOf(10, () => http.get('/').set({ key: 'k', user: 'ann' }));
    expect(counted).toHaveBeenCalledTimes(10);
    await statusesOf(40, () => http.get('/').set({ user: 'ann' }));
    // The 1st, 2nd, 4th, 8th, 16th and 32nd request with no key.
    expect(counted).toHaveBeenCalledTimes(50 + 6);
    expect(logs).toEqual([]);
  });

  it.each(TRANSPORTS)('is found on %s', async (transport) => {
    const users = new WeakMap();
    const guard = { canActivate: (context) => !!users.set(context, 'ann') };
    const limit = RateLimit({ keyFunction: (_req, context) => users.get(context) });
    const { calls, logs } = await startOn(
      transport,
      {},
      { onMethod: applyDecorators(limit, UseGuards(guard)) },
    );

    expect(await calls('a a')).toBe('ok ok');
    expect(logs).toEqual(one(/On Host.say, keyFunction .* afterGuards: true/));
  });

  it('gets none for a login, which is rightly counted before its guard', async () => {
    const { http, logs } = await startApp({ keyFunction }, controllerWith(Post(), UseGuards(auth)));
    await http.post('/').set({ user: 'ann' }).send({ password: 'right' }).expect(201);

    expect(logs).toEqual([]);
  });

  it("gets a warning if Fastify's middleware left the user on the raw request", async () => {
    const configure = (app) =>
      app.use((req, _res, next) => ((req.user = req.headers.user && { id: 1 }), next()));
    const app = () => ({ ...controllerWith(Get()), platform: 'fastify', configure });

    expect(await logsAfterVisits({ keyFunction }, app())).toEqual(
      one(/On Orders.list, .* read req.raw.user/),
    );
    expect(await logsAfterVisits({ keyFunction: (req) => req.raw.user?.orgId }, app())).toEqual([]);
  });

  it('cannot fail a request by throwing when it is asked again', async () => {
    const throwing = (req) => req.user?.missing.id;

    expect(await logsAfterVisits({ keyFunction: throwing }, controllerWith(Get(), UseGuards(auth)))).toEqual(
      [],
    );
  });

  describe('for a multipart body', () => {
    const byEmail = { keyFunction: (req) => req.body?.email, afterGuards: true };
    const MULTIPART = one(/On Orders.list, keyFunction .* multipart body .*enforce\(\)/);

    it('gets a warning once the route has parsed one', async () => {
      const { http, logs } = await startApp(
        byEmail,
        controllerWith(Post(), UseInterceptors(NoFilesInterceptor())),
      );

      await http.post('/').send({ email: 'ann' }).expect(201);
      await http.post('/').field('other', 'x').expect(201);
      expect(logs).toEqual([]);
      await statusesOf(3, () => http.post('/').field('email', 'ann').expect(201));
      await eventually(() => expect(logs).toEqual(MULTIPART));
    });

    it('gets a warning when Fastify leaves it to the handler', async () => {
      const configure = (app) =>
        app
          .getHttpAdapter()
          .getInstance()
          .addContentTypeParser('multipart/form-data', (_req, _body, done) => done());
      const { http, logs } = await startApp(byEmail, {
        ...controllerWith(Post()),
        platform: 'fastify',
        configure,
      });

      await http.post('/').field('email', 'ann').expect(201);
      await eventually(() => expect(logs).toEqual(MULTIPART));
    });
  });
});

describe("a function's result", () => {
  it.each([
    ['Object', () => ({ id: 'secret' })],
    ['Array', () => ['secret']],
    ['boolean', () => true],
    ['function', () => () => 'secret'],
  ])('gets one warning if it is no key, but of type %s', async (type, keyFunction) => {
    const { http, logs } = await startApp({ keyFunction }, controllerWith(Get()));
    await statusesOf(3, () => http.get('/').expect(200));

    expect(logs).toEqual(one(new RegExp(`"default" returned a value of type ${type}, .* Return a string`)));
    expect(logs[0]).not.toContain('secret');
  });

  it('gets none if it means no key, or if the client sent it', async () => {
    const { http, logs } = await startApp(
      { keyFunction: (req) => req.body.login.email },
      controllerWith(Post()),
    );
    for (const email of [undefined, null, '', false, true, {}, ['a']])
      await http.post('/').send({ login: { email } }).expect(201);

    expect(logs).toEqual([]);
  });

  it('gets one warning if it is an abbreviation of a time zone', async () => {
    const { http, logs } = await startApp({ period: 'day', timeZone: () => 'IST' }, controllerWith(Get()));
    await statusesOf(2, () => http.get('/').expect(200));

    expect(logs).toEqual(one(/timeZone: 'IST' in what a function of the policy default returned/));
  });

  it.each([
    [60_000, one(/windowSeconds: 60000 in what a function of the policy default returned .* write 60\./)],
    [30 * 86_400, []],
  ])('gets a warning if it is a window in milliseconds: %d', async (seconds, expected) => {
    const { http, logs } = await startApp({ windowSeconds: () => seconds }, controllerWith(Get()));
    await statusesOf(2, () => http.get('/'));
    expect(logs).toEqual(expected);
  });

  it('gets a warning at start-up if it is a header with capitals', async () => {
    expect(await logsOf({ keyFunction: (req) => req.headers['X-API-Key'] }, controllerWith(Get()))).toEqual(
      one(/"default" reads req.headers\['X-API-Key'\].* Write 'x-api-key'/),
    );
  });
});
