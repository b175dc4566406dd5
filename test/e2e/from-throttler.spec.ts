// Runs the before-and-after pairs of docs/from-throttler.md, as they are written there.
import { readFileSync } from 'node:fs';
import { Controller, Get, UseGuards } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import * as throttler from '@nestjs/throttler';
import { transformSync } from '@swc/core';
import fc from 'fast-check';
import { RateLimitThrottlerStorage } from 'nestjs-rate-limits/throttler';
import { transform } from '../../jest.config.js';
import { ManualClock } from '../../src/testing/manual-clock.js';

const page = readFileSync(`${__dirname}/../../docs/from-throttler.md`, 'utf8');

/** The two examples of each section of "The full move" that has any, by its heading. */
const PAIRS = new Map(
  page
    .split('## The full move')[1]
    .split('\n### ')
    .map((section) => [section.split('\n')[0], section.match(/(?<=```ts\n).*?(?=```)/gs)!] as const)
    .filter(([, examples]) => examples),
);

const clock = new ManualClock();
const complaints: string[] = [];
const complain = (message: string) => void (message.startsWith('Refused') || complaints.push(message));
const logger = { log() {}, warn: complain, error: complain };
const apps: { close(): Promise<void> }[] = [];

beforeEach(() => void jest.spyOn(Date, 'now').mockImplementation(clock.now));
afterEach(async () => {
  jest.restoreAllMocks();
  for (const app of apps.splice(0)) await app.close();
});

function evaluate(example: string): Record<string, any> {
  const [[, { jsc }]] = Object.values(transform) as any;
  const exports = {};
  const { code } = transformSync(example, { jsc, module: { type: 'commonjs' } });
  new Function('exports', 'require', code)(exports, require);
  return exports;
}

const auth = {
  canActivate(context) {
    const req = context.switchToHttp().getRequest();
    const id = req.headers['x-api-key'];
    req.user = id === 'anonymous' ? undefined : { id, plan: id === 'ann' ? 'pro' : 'free' };
    return true;
  },
};

/** Serves an example, with two plain routes beside its own. It gives a function that sends a request. */
async function serve(example: string, { hasOurStorage = false } = {}) {
  const { limiter, UserThrottlerGuard = throttler.ThrottlerGuard, ...controllers } = evaluate(example);
  const followsAuth = example.includes('after the auth guard');
  const isGlobal =
    example.includes('ThrottlerModule') && !followsAuth && !example.includes('no global guard');

  @Controller()
  @UseGuards(auth, ...(followsAuth ? [UserThrottlerGuard] : []))
  class PlainController {
    @Get('a') a() {}
    @Get('b') b() {}
  }

  const builder = Test.createTestingModule({
    imports: [limiter],
    controllers: [PlainController, ...Object.values(controllers)],
    providers: isGlobal ? [{ provide: APP_GUARD, useClass: throttler.ThrottlerGuard }] : [],
  });
  if (hasOurStorage)
    builder.overrideProvider(throttler.ThrottlerStorage).useValue(new RateLimitThrottlerStorage());
  const app = (await builder.compile()).createNestApplication({ logger, forceCloseConnections: true });
  apps.push(app);
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  return (path: string, user = 'ann') => fetch(`${url}/${path}`, { headers: { 'x-api-key': user } });
}

async function statusesOf(send, count: number, ...request: string[]) {
  const statuses: number[] = [];
  while (count-- > 0) statuses.push((await send(...request)).status);
  return statuses;
}

/** For each pair, the routes that get traffic, and those of them that must refuse some of it. */
const TRAFFIC = {
  'One limit for every route': { paths: ['a', 'b'], refusing: ['a', 'b'] },
  "Named throttlers, and a route's own limit": {
    // Only `short` refuses a search. Where both limits refuse, the apps differ, as the page says.
    paths: ['search', 'suggest', 'suggest', 'suggest'],
    refusing: ['search', 'suggest'],
  },
  'A tracker that reads the user': { paths: ['a'], refusing: ['a'] },
  'A guard on only some routes': { paths: ['coupon', 'products'], refusing: ['coupon'] },
  Skips: { paths: ['ping', 'report', 'status'], refusing: ['report', 'status'] },
  'A very large limit': { paths: ['a'], refusing: [] },
  'A limit and a window for each plan': { paths: ['a'], refusing: ['a'] },
  "Clients that read throttler's headers": { paths: ['a'], refusing: ['a'] },
};

it('has traffic for every pair on the page', () => expect([...PAIRS.keys()]).toEqual(Object.keys(TRAFFIC)));

it.each(Object.entries(TRAFFIC))(
  '%s: before, with one line, and after',
  async (title, { paths, refusing }) => {
    const [before, after] = PAIRS.get(title)!;
    const [original, ...others] = [
      await serve(before),
      await serve(before, { hasOurStorage: true }),
      await serve(after),
    ];
    const request = fc.record({
      path: fc.constantFrom(...paths),
      user: fc.constantFrom('ann', 'bob', 'anonymous'),
      pauseMs: fc.constantFrom(0, 0, 0, 100, 999, 1000),
    });
    const refused = new Set<string>();
    for (const [index, { path, user, pauseMs }] of fc.sample(request, { seed: 1, numRuns: 80 }).entries()) {
      clock.advance(index === 65 ? 50_000 : pauseMs);
      const { status, headers } = await original(path, user);
      if (status === 429) refused.add(path);
      const [switched, moved] = await Promise.all(others.map((send) => send(path, user)));
      expect([index, path, switched.status, moved.status]).toEqual([index, path, status, status]);
      for (const name of ['retry-after', 'x-ratelimit-limit', 'x-ratelimit-remaining'])
        expect([name, switched.headers.get(name)]).toEqual([name, headers.get(name)]);
    }
    expect([...refused].sort()).toEqual(refusing);
    expect(complaints.splice(0)).toEqual([]);
  },
);

it("keeps throttler's headers with the headers option", async () => {
  const [before, after] = PAIRS.get("Clients that read throttler's headers")!;
  const sends = [await serve(before), await serve(after)];
  const namedHeadersOf = async (send) =>
    [...(await send('a')).headers].filter(([name]) => name.endsWith('-api'));
  for (let request = 0; request < 12; request++) {
    const [theirs, ours] = await Promise.all(sends.map(namedHeadersOf));
    expect(theirs).toHaveLength(request < 10 ? 3 : 1);
    expect(ours).toEqual(theirs);
    clock.advance(1500);
  }
});

describe('what the page says still differs', () => {
  const servePair = async (theirs: object[], ours: object) => {
    const limits = { strategy: 'slidingWindow', perRoute: true, ...ours };
    const example = (name, from, options) =>
      `import { ${name} } from '${from}'; export const limiter = ${name}.forRoot(${JSON.stringify(options)});`;
    const before = await serve(example('ThrottlerModule', '@nestjs/throttler', theirs));
    const after = await serve(example('RateLimitModule', 'nestjs-rate-limits', limits));
    return async (count: number, user = 'ann') => ({
      before: await statusesOf(before, count, 'a', user),
      after: await statusesOf(after, count, 'a', user),
    });
  };
  const twoLimits = (short: number[], long: number[]) => {
    const named = Object.entries({ short, long });
    const policies = named.map(([name, [maxRequests, windowSeconds, blockSeconds]]) => [
      name,
      { maxRequests, windowSeconds, blockSeconds },
    ]);
    return servePair(
      named.map(([name, [limit, ttl, block]]) => ({
        name,
        limit,
        ttl: ttl * 1000,
        blockDuration: block * 1000,
      })),
      { policies: Object.fromEntries(policies), limits: ['short', 'long'] },
    );
  };

  it('a refused request spends nothing from the other limits', async () => {
    const send = await twoLimits([3, 10, 0], [1, 11, 0]);
    await send(1);
    clock.advance(10_000);
    await send(3);
    clock.advance(1000);
    expect(await send(1)).toEqual({ before: [429], after: [200] });
  });

  it('every limit that refuses starts its block', async () => {
    const send = await twoLimits([1, 1, 1], [1, 2, 60]);
    await send(2);
    clock.advance(2000);
    expect(await send(1)).toEqual({ before: [200], after: [429] });
  });

  it('a short block does not restore the budget', async () => {
    const send = await twoLimits([9, 1, 0], [1, 60, 1]);
    await send(2);
    clock.advance(1000);
    expect(await send(1)).toEqual({ before: [200], after: [429] });
  });

  it('a word-for-word move of the skips frees one route and limits another', async () => {
    const [, after] = PAIRS.get('Skips')!;
    const send = await serve(
      after
        .replace("@Get('status')", '$& @SkipRateLimit()')
        .replace("@Get('ping')", "$& @RateLimit({ policy: 'api', maxRequests: 1 })"),
    );
    expect(await statusesOf(send, 11, 'status')).not.toContain(429);
    expect(await statusesOf(send, 2, 'ping')).toEqual([200, 429]);
  });
});
