// Runs the examples of docs/getting-started.md, read from the page itself.
import { Controller, type ExecutionContext, Get, UnauthorizedException, UseGuards } from '@nestjs/common';
import { Redis } from 'ioredis';
import { RateLimit, RateLimitModule, SkipRateLimit } from 'nestjs-rate-limits';
import { ManualClock } from 'nestjs-rate-limits/testing';
import { startApp, statusesOf } from '../support/app.js';
import { recipe } from '../support/recipes.js';
import { describeWith } from '../support/servers/index.js';

const example = (heading: string, declared = {}) => recipe(heading, declared, 'getting-started');
const admitting = (count: number, status = 200) => [...Array(count).fill(status), 429];

/** The token is the user's id. */
class AuthGuard {
  canActivate(context: ExecutionContext) {
    const req = context.switchToHttp().getRequest();
    if (req.headers.authorization === 'bad') throw new UnauthorizedException();
    req.user = { id: req.headers.authorization };
    return true;
  }
}

@Controller()
class Site {
  @Get('a') a() {}
  @Get('b') b() {}
  @Get('health') @SkipRateLimit() health() {}
  @Get('me') @UseGuards(AuthGuard) me() {}
}

@Controller()
class Short {
  @Get('pair') @RateLimit(5, 60) @UseGuards(AuthGuard) pair() {}
}

let clock: ManualClock;
beforeEach(() => {
  clock = new ManualClock();
  jest.spyOn(Date, 'now').mockImplementation(clock.now);
});

async function start(module: any, ...controllers: any[]) {
  const started = await startApp(null, { imports: [module], controllers: [Site, ...controllers] });
  const as = (user: string, path: string) => started.http.get(path).set('Authorization', user);
  const from = (addresses: string) => started.http.get('/a').set('X-Forwarded-For', addresses);
  return { ...started, as, from };
}

it('all routes share 100 requests a minute, except one that is skipped', async () => {
  const { http } = await start(example('1. Limit everything').AppModule);
  await http.get('/a').expect('X-RateLimit-Remaining', '99');
  expect(await statusesOf(100, () => http.get('/b'))).toEqual(admitting(99));
  await http.get('/a').expect(429).expect('Retry-After', '60');
  await http.get('/health').expect(200);
});

it("the login has five attempts across a minute's boundary, instead of the module's limit", async () => {
  const { LoginController } = example('2. Protect the login');
  const { http } = await start(example('1. Limit everything').AppModule, LoginController);
  clock.advance(59_000);
  expect(await statusesOf(6, () => http.post('/login'))).toEqual(admitting(5, 201));
  await http.get('/a').expect('X-RateLimit-Remaining', '99');
  clock.advance(1000);
  await http.post('/login').expect(429).expect('Retry-After', '59');
});

it('each user has 20 requests, and the address pays for bad tokens but not for refusals', async () => {
  const { OrdersController } = example('3. Limit by user', { AuthGuard });
  const { as, logs } = await start(example('1. Limit everything').AppModule, OrdersController);
  await as('bob', '/orders').expect(200);
  expect(logs).toEqual([]);
  expect(await statusesOf(21, () => as('ann', '/orders'))).toEqual(admitting(20));
  expect(await statusesOf(80, () => as('bad', '/orders'))).toEqual(admitting(79, 401));
});

it("every limit takes the fields that it does not set from the top level, as the page's table says", async () => {
  @Controller()
  class Table {
    @Get('search') @RateLimit('search') search() {}
    @Get('object') @RateLimit({ maxRequests: 2 }) object() {}
  }
  const { http } = await start(example('What every limit takes from the module').rateLimits, Table, Short);
  // A fixed window would end three seconds sooner than a sliding one.
  clock.advance(3000);
  const rows = { a: [100, 10], search: [30, 10], pair: [5, 60], object: [2, 10] };
  for (const [path, [maximum, seconds]] of Object.entries(rows))
    await http
      .get(`/${path}`)
      .expect('X-RateLimit-Limit', String(maximum))
      .expect('X-RateLimit-Reset', String(clock.now() / 1000 + seconds));
});

it('afterGuards at the top level moves every limit behind the guards, and in limits it moves no other', async () => {
  const perUser = { keyFunction: (req) => req.user?.id, afterGuards: true };
  const top = await start(RateLimitModule.forRoot(perUser), Short);
  expect(await statusesOf(6, () => top.as('bad', '/pair'))).toEqual(Array(6).fill(401));

  const { as } = await start(example('Fields for undecorated routes alone').rateLimits, Short);
  expect(await statusesOf(6, () => as('bad', '/pair'))).toEqual(admitting(5, 401));
  expect(await statusesOf(21, () => as('ann', '/me'))).toEqual(admitting(20));
  await as('bob', '/me').expect(200);
});

it('behind a proxy each client has a budget, and an entry that it adds is ignored', async () => {
  const { from } = await start(example('4. Run behind a proxy').rateLimits);
  await from('203.0.113.7').expect('X-RateLimit-Remaining', '99');
  await from('203.0.113.8').expect('X-RateLimit-Remaining', '99');
  await from('198.51.100.1, 203.0.113.7').expect('X-RateLimit-Remaining', '98');
});

describeWith('redis', 'two apps on one store', (server) => {
  it('share a budget, and go on from it when the store is gone', async () => {
    jest.mocked(Date.now).mockRestore();
    const redis = new Redis({ host: '127.0.0.1', port: server().port });
    const startNode = () => {
      // The store would go by the server's clock, whose minute could end during the test.
      const { forRoot } = RateLimitModule;
      const withClock = (options) => forRoot.call(RateLimitModule, { ...options, clock: clock.now });
      const spy = jest.spyOn(RateLimitModule, 'forRoot').mockImplementation(withClock);
      const { rateLimits } = example('5. Share the counts', { redis });
      spy.mockRestore();
      return start(rateLimits);
    };
    try {
      const [first, second] = [await startNode(), await startNode()];
      await first.from('203.0.113.7').expect('X-RateLimit-Remaining', '99');
      await second.from('203.0.113.7').expect('X-RateLimit-Remaining', '98');
      redis.disconnect();
      await second.from('203.0.113.7').expect(200).expect('X-RateLimit-Remaining', '97');
    } finally {
      if (redis.status !== 'end') redis.disconnect();
    }
  });
});
