import { Controller, Get, Module, Scope, UseGuards } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { RateLimit, RateLimitGuard, SkipRateLimit } from 'nestjs-rate-limits';
import { PLATFORMS, startApp, statusesOf } from '../support/app.js';

@Controller()
class Plain {
  @Get('a') a() {}
  @Get('b') b() {}
  @Get('health') @SkipRateLimit() health() {}
  @Get('no-daily') @SkipRateLimit('daily') noDaily() {}
  @Get('list') @RateLimit(['burst', 'daily']) list() {}
  @Get('repeated') @RateLimit('burst') @RateLimit('daily') repeated() {}
  @Get('uses') @RateLimit('registered') uses() {}
  @Get('registers') @RateLimit({ name: 'registered', maxRequests: 8 }) registers() {}
  @Get('two') @RateLimit(9, 60) @RateLimit('9', '60') two() {}
  @Get('twice') @UseGuards(RateLimitGuard) @RateLimit(1, 60) twice() {}
}

@Controller('shop')
@RateLimit(3, 60)
class Shop {
  @Get('a') a() {}
  @Get('b') b() {}
  @Get('own') @RateLimit(5, 60, 'tokenBucket') own() {}
  @Get('both') @RateLimit({ maxRequests: 5, inherit: true }) both() {}
}

@Controller('open')
@SkipRateLimit()
class Open {
  @Get('a') a() {}
  @Get('own') @RateLimit(4, 60) own() {}
}

const OPTIONS = {
  policies: { burst: { maxRequests: 10 }, daily: { maxRequests: 1000, windowSeconds: 86_400 } },
  limits: ['default', 'daily'],
};

describe.each(PLATFORMS)('on %s', (platform) => {
  async function start(options = {}, metadata = {}) {
    const started = await startApp(
      { ...OPTIONS, ...options },
      { platform, controllers: [Plain, Shop, Open], ...metadata },
    );
    /** Requests each path, and tells what is left of each limit that it was charged to. */
    const visit = async (...paths: string[]) => {
      const seen: Record<string, number>[] = [];
      for (const path of paths) {
        const left = {};
        const subscription = started.service.events.subscribe((event: any) => {
          for (const { policy, remaining } of event.decision.limits) left[policy] = remaining;
        });
        await started.http.get(path).expect(200);
        subscription.unsubscribe();
        seen.push(left);
      }
      return seen;
    };
    return { ...started, visit };
  }

  it("undecorated routes share the module's budgets", async () => {
    const { visit } = await start();

    expect(await visit('/a', '/b')).toEqual([
      { default: 59, daily: 999 },
      { default: 58, daily: 998 },
    ]);
  });

  it('an empty list limits decorated routes only', async () => {
    const { visit } = await start({ limits: [] });

    expect(await visit('/a', '/shop/a')).toEqual([{}, { Shop: 2 }]);
  });

  it("a controller's limit replaces the module's, and a handler's the controller's, unless it inherits", async () => {
    const { visit } = await start();

    expect(await visit('/shop/a', '/shop/b', '/shop/own', '/shop/both')).toEqual([
      { Shop: 2 },
      { Shop: 1 },
      { 'Shop.own': 4 },
      { Shop: 0, 'Shop.both': 4 },
    ]);
  });

  it('a list and a repeated decorator are the same, and named policies share a budget', async () => {
    const { visit } = await start();

    expect(await visit('/list', '/repeated', '/uses', '/registers', '/two')).toEqual([
      { burst: 9, daily: 999 },
      { burst: 8, daily: 998 },
      { registered: 7 },
      { registered: 6 },
      { 'Plain.two': 8, 'Plain.two#2': 8 },
    ]);
  });

  it('@SkipRateLimit skips all limits, or those named', async () => {
    const { visit, http } = await start();

    expect(await visit('/health', '/no-daily', '/open/a', '/open/own')).toEqual([
      {},
      { default: 59 },
      {},
      { 'Open.own': 3 },
    ]);
    expect((await http.get('/health')).headers).not.toHaveProperty('x-ratelimit-limit');
  });

  it('perRoute gives each handler a budget, and reset() clears them all', async () => {
    const { visit, service } = await start({ perRoute: true, limits: 'default' });
    expect(await visit('/a', '/a', '/b')).toEqual([{ default: 59 }, { default: 58 }, { default: 59 }]);

    await service.reset({ ip: '127.0.0.1' });

    expect(await visit('/a', '/b')).toEqual([{ default: 59 }, { default: 59 }]);
  });

  it("the service reaches a decorator's budget by the name that refusals report", async () => {
    const { http, service } = await start();
    await statusesOf(3, () => http.get('/shop/a'));
    const { body } = await http.get('/shop/a').expect(429);

    await service.reset({ ip: '127.0.0.1' }, body.policy);

    await http.get('/shop/a').expect(200);
  });

  it('a request is charged once when the guard is also bound by hand', async () => {
    const configure = (app) => app.useGlobalGuards(app.get(RateLimitGuard));
    const { http } = await start({}, { configure });

    expect(await statusesOf(2, () => http.get('/twice'))).toEqual([200, 429]);
  });

  it('HEAD on a GET route is charged once, to the same budget', async () => {
    const { http } = await start();

    await http.head('/shop/a').expect('X-RateLimit-Remaining', '2');
    await http.get('/shop/a').expect('X-RateLimit-Remaining', '1');
  });

  it('controllers with one class name have budgets and names of their own, in any order', async () => {
    const featureAt = (path: string) => {
      @Controller(path)
      @RateLimit(5, 60)
      class Users {
        @Get() list() {}
      }
      @Module({ controllers: [Users] })
      class Feature {}
      return Feature;
    };
    const expected = [{ 'Users(Feature v1)': 4 }, { 'Users(Feature v2)': 4 }];

    for (const paths of [
      ['v1', 'v2'],
      ['v2', 'v1'],
    ]) {
      const { visit } = await start({}, { imports: paths.map(featureAt) });
      expect(await visit('/v1', '/v2')).toEqual(expected);
    }
  });

  it('a subclass, request-scoped too, has the limits of its base and a budget of its own', async () => {
    @Controller({ path: 'outlet', scope: Scope.REQUEST })
    class Outlet extends Shop {}
    const { visit } = await start({}, { controllers: [Shop, Outlet] });

    expect(await visit('/shop/a', '/outlet/a', '/outlet/b', '/outlet/own')).toEqual([
      { Shop: 2 },
      { Outlet: 2 },
      { Outlet: 1 },
      { 'Outlet.own': 4 },
    ]);
  });

  it("a subclass that skips one of its base's limits keeps the others", async () => {
    @RateLimit(['burst', 'daily'])
    class Base {
      @Get() list() {}
    }
    @Controller('derived')
    @SkipRateLimit('daily')
    class Derived extends Base {}
    const { visit } = await start({}, { controllers: [Derived] });

    expect(await visit('/derived')).toEqual([{ burst: 9 }]);
  });

  it('a policy that is listed with two key functions limits by both', async () => {
    @Controller()
    class Login {
      @Get() @RateLimit(['login', { policy: 'login', keyFunction: (req) => req.query.user }]) login() {}
    }
    const options = { trustProxy: true, policies: { login: { maxRequests: 1 } }, limits: [] };
    const { http } = await start(options, { controllers: [Login] });
    const login = (host: number, user: string) =>
      http.get('/').query({ user }).set('X-Forwarded-For', `203.0.113.${host}`);

    await login(1, 'alice').expect(200);
    await login(1, 'bob').expect(429);
    await login(2, 'alice').expect(429);
    await login(2, '').expect(200);
  });

  it('a lone numeric string is a maximum', async () => {
    @Controller()
    class Search {
      @Get() @RateLimit('5') find() {}
    }
    const { visit } = await start({}, { controllers: [Search] });

    expect(await visit('/')).toEqual([{ 'Search.find': 4 }]);
  });
});

it.each(['', ' ', undefined])(
  '@RateLimit(%j), as from a variable that is not set, is the default policy',
  async (blank) => {
    @Controller()
    class Search {
      @Get() @RateLimit(blank) find() {}
      @Get('hourly') @RateLimit(blank, 3600) hourly() {}
    }
    const { http } = await startApp({ maxRequests: 1 }, { controllers: [Search] });

    expect(await statusesOf(2, () => http.get('/'))).toEqual([200, 429]);
    await http.get('/hourly').expect(200);
    await http.get('/hourly').expect('Retry-After', '3600');
  },
);

it('a limit holds under a decorator that wraps the handler and copies no metadata', async () => {
  const Timed: MethodDecorator = (_target, _key, descriptor: PropertyDescriptor) => {
    const original = descriptor.value;
    descriptor.value = (...args: unknown[]) => original(...args);
  };
  class Base {
    @Get('wrapped') @Timed @RateLimit(1, 60) wrapped() {}
    @Get('replaced') @RateLimit(1, 60) replaced() {}
  }
  @Controller()
  class Search extends Base {
    @Get('replaced') override replaced() {}
  }
  const { http } = await startApp({}, { controllers: [Search] });

  expect(await statusesOf(2, () => http.get('/wrapped'))).toEqual([200, 429]);
  expect(await statusesOf(2, () => http.get('/replaced'))).toEqual([200, 200]);
});

it('warns of a limit on a method that is no handler', async () => {
  class Mailer {
    @RateLimit(1, 60) send() {}
  }
  const { logs } = await startApp({}, { controllers: [Shop], providers: [Mailer] });

  expect(logs).toEqual([expect.stringMatching(/^warn: Not limited: Mailer\.send\. .* RateLimitService/)]);
});

it('a decorated controller can be tested without the module', async () => {
  const module = await Test.createTestingModule({ controllers: [Shop] }).compile();

  expect(module.get(Shop)).toBeInstanceOf(Shop);
});
