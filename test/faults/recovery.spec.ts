// What reaches a real store after an outage, and what the outage costs the process meanwhile.
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get } from '@nestjs/common';
import { RateLimit } from 'nestjs-rate-limits';
import type { RateLimiter, RateLimiterOptions } from 'nestjs-rate-limits/limiter';
import { startApp } from '../support/app.js';
import { freshPlace, type Place } from '../support/engines.js';
import { eventually } from '../support/eventually.js';
import { freePort } from '../support/free-port.js';
import { describeNeeding } from '../support/left-out.js';
import { startLimiter } from '../support/limiter.js';
import { type Relay, startRelay } from '../support/relay.js';
import { ask, forkLimiter } from './nodes.js';
import { connectTo, describeEachServer, describeStores, TIMEOUT_MS, times } from './rig.js';
import { pendingBudgetsOf, watchCommands } from './watch.js';

/** Either variable makes its test longer, and prints the figures. */
const { TEST_FREEZE_SECONDS, TEST_OUTAGE_CLIENTS } = process.env;
const print = (figures: object) => process.stdout.write(`${JSON.stringify(figures)}\n`);

const PLAN = { maxRequests: 100_000, windowSeconds: 3600 };
const JOBS = { strategy: 'concurrency', maxRequests: 50, leaseSeconds: 3600 } as const;

const relays: Relay[] = [];
afterEach(() => Promise.all(relays.splice(0).map((relay) => relay.close())));

const reachStore = (limiter: RateLimiter) =>
  eventually(async () => expect((await limiter.peek('nobody')).degraded).toBe(false), 40_000);

/** A limiter that reaches the store through a relay of its own. */
async function startBehindRelay(place: Place, options: RateLimiterOptions) {
  const relay = relays[relays.push(await startRelay(place.url)) - 1];
  const connection = await connectTo({ ...place, url: relay.url });
  const commands = watchCommands(connection.store);
  const started = await startLimiter({ storage: connection.store, storeTimeoutMs: TIMEOUT_MS, ...options });
  await reachStore(started.limiter);
  return {
    ...started,
    relay,
    commands,
    /** Shuts the port, and lets the client read that its connections have closed. */
    shutPort: () => relay.close().then(() => sleep(300)),
    /** Opens the port, and waits until the app's own client gets through. The limiter may not have noticed yet. */
    async openPort() {
      await relay.reopen();
      const { client, ping, dataSource } = connection;
      await eventually(() => client?.ping() ?? ping?.() ?? dataSource!.query('SELECT 1'));
    },
  };
}

/** What the store holds for the client `a`, as a new process sees it. */
async function storedIn(place: Place, options: RateLimiterOptions) {
  const storage = (await connectTo(place)).store;
  const { limiter } = await startLimiter({ storage, storeTimeoutMs: 30_000, ...options });
  const { used, degraded } = await limiter.peek('a').finally(() => limiter.close());
  expect(degraded).toBe(false);
  return used;
}

async function admitAlone(limiter: RateLimiter, count: number) {
  const decisions = await Promise.all(times(count, () => limiter.consume('a')));
  expect(decisions.filter(({ allowed, degraded }) => !allowed || !degraded)).toEqual([]);
}

jest.setTimeout(180_000);

describeEachServer(({ place }) => {
  it.each(['flush', 'close'] as const)('writes a second outage, soon after a first, at %s()', async (end) => {
    const shared = place();
    const { limiter, shutPort, openPort, eventsOf, logs } = await startBehindRelay(shared, PLAN);
    await shutPort();
    await admitAlone(limiter, 1);
    await openPort();
    await eventually(() => expect(eventsOf('storeUp')).toHaveLength(1));
    await shutPort();
    await admitAlone(limiter, 1000);
    await openPort();

    await limiter[end]();

    expect(await storedIn(shared, PLAN)).toBe(1001);
    await limiter.close();
    expect(logs.filter((line) => line.includes('never reached'))).toEqual([]);
  });

  it('settles an estimate while the port is shut', async () => {
    const shared = place();
    const { limiter, shutPort, openPort } = await startBehindRelay(shared, PLAN);
    const decision = await limiter.consume('a', undefined, { cost: 10_000 });
    await shutPort();

    await limiter.settle(decision, 100);

    expect(await storedIn(shared, PLAN)).toBe(10_000);
    await openPort();
    await limiter.flush();
    expect(await storedIn(shared, PLAN)).toBe(100);
    await limiter.close();
  });

  it('frees a place whose reply was lost, once it is released', async () => {
    const shared = place();
    const { limiter, relay } = await startBehindRelay(shared, JOBS);
    // The process then knows the budget, so SQL and MongoDB take the place with their first statement.
    await limiter.consume('a');
    relay.losesReplies = true;
    const decision = await limiter.consume('a');
    expect(decision).toMatchObject({ allowed: true, degraded: true });
    relay.cut();
    relay.losesReplies = false;
    expect(await storedIn(shared, JOBS)).toBe(2);

    await limiter.release(decision);

    await reachStore(limiter);
    await limiter.flush();
    expect(await storedIn(shared, JOBS)).toBe(1);
    await limiter.close();
  });

  it('logs what is lost when it closes in an outage', async () => {
    const { limiter, shutPort, logs } = await startBehindRelay(place(), PLAN);
    await shutPort();
    await admitAlone(limiter, 1000);

    await limiter.close();

    expect(logs).toContainEqual(expect.stringContaining('1000 units in 1 budget never reached the store'));
  });
});

/** Calls `request` at this rate until the returned function is called, which waits for the last of them. */
function sendSteadily(perSecond: number, request: () => Promise<unknown>): () => Promise<number> {
  const startMs = performance.now();
  const open = new Set<Promise<unknown>>();
  let [sent, wereDue] = [0, 0];
  const timer = setInterval(() => {
    const due = Math.floor(((performance.now() - startMs) * perSecond) / 1000);
    // A machine that falls more than 50 ms behind skips those requests.
    for (let left = Math.min(due - wereDue, perSecond / 20); left > 0; left--, sent++) {
      const made = request().finally(() => open.delete(made));
      open.add(made);
    }
    wereDue = due;
  }, 5);
  return () => (clearInterval(timer), Promise.all(open).then(() => sent));
}

describeStores(
  ({ server, place }) => {
    it('sends nothing for the places that came and went while it was frozen', async () => {
      const shared = place();
      const { store } = await connectTo(shared);
      const { sent } = watchCommands(store);
      const [asked, writtenBack] = [new Set<number>(), new Set<number>()];
      const execute = store.execute;
      store.execute = (command) => {
        const { leaseId } = command.charges[0];
        if (leaseId && !asked.has(leaseId)) (command.kind === 'consume' ? asked : writtenBack).add(leaseId);
        return execute(command);
      };
      const options = { ...JOBS, policies: { other: PLAN }, clock: undefined };
      const { limiter } = await startLimiter({ ...options, storage: store });
      let admittedAlone = 0;
      const stop = sendSteadily(2000, async () => {
        const decision = await limiter.consume('a');
        if (decision.allowed && decision.degraded) admittedAlone++;
        await sleep(5);
        await limiter.release(decision);
      });
      const figures: Record<string, unknown> = {};

      try {
        await sleep(200);
        const sentBefore = { ...sent };
        server().freeze();
        await sleep(1000 * Number(TEST_FREEZE_SECONDS ?? 2));
        await eventually(() => expect(admittedAlone).toBeGreaterThan(20 * JOBS.maxRequests));
        const sentAtThaw = { ...sent };
        server().thaw();
        const thawedAtMs = performance.now();
        let slowestOtherCheckMs = 0;
        await eventually(async () => {
          const startMs = performance.now();
          const { degraded } = await limiter.consume('b', 'other');
          slowestOtherCheckMs = Math.max(slowestOtherCheckMs, performance.now() - startMs);
          expect([degraded, pendingBudgetsOf(limiter)]).toEqual([false, 0]);
        }, 60_000);
        const recoveryMs = performance.now() - thawedAtMs;
        const sentAtRecovery = { ...sent };
        Object.assign(figures, { sentBefore, sentAtThaw, sentAtRecovery, recoveryMs, slowestOtherCheckMs });
      } finally {
        figures.requests = await stop();
      }
      await limiter.flush();

      if (TEST_FREEZE_SECONDS) print({ ...figures, admittedAlone, placesWrittenBack: writtenBack.size });
      // Only the places that were held as the store came back are written.
      expect(writtenBack.size).toBeLessThan(admittedAlone / 4);
      expect(await storedIn(shared, options)).toBe(0);
      await limiter.close();
    });

    it.each(['finishes', 'is cut off'])('shuts down quietly during a request that %s', async (ending) => {
      const shared = place();
      const connection = await connectTo(shared);
      let [onEnter, finish] = [() => {}, () => {}];
      const entered = new Promise<void>((resolve) => (onEnter = resolve));
      const finished = new Promise<void>((resolve) => (finish = resolve));
      @Controller()
      class Slow {
        @Get() @RateLimit('default') work() {
          onEnter();
          return finished;
        }
        beforeApplicationShutdown() {
          if (ending === 'finishes') finish();
        }
        onApplicationShutdown() {
          return connection.client.quit();
        }
      }
      const options = { ...JOBS, storage: connection.store, storeTimeoutMs: 30_000 };
      const { app, http, logs } = await startApp(options, { controllers: [Slow] });
      const response = http.get('/').then(String, String);
      await entered;

      await app.close();
      finish();
      await response;
      await sleep(100);

      expect(logs).toEqual([]);
      expect(await storedIn(shared, JOBS)).toBe(0);
    });
  },
  ['redis'],
);

describeNeeding(
  'a second process',
  () => process.execPath,
  'a long outage',
  () => {
    const clients = Number(TEST_OUTAGE_CLIENTS ?? 20_000);
    const POLICIES = {
      fixedWindow: { ...PLAN, strategy: 'fixedWindow' },
      slidingWindow: { maxRequests: 100, windowSeconds: 3600, strategy: 'slidingWindow' },
      tokenBucket: { maxRequests: 10, windowSeconds: 86_400, strategy: 'tokenBucket' },
      period: { maxRequests: 100, period: 'year' },
      thresholds: { ...PLAN, strategy: 'fixedWindow', thresholds: [0.8] },
    };
    const cases = Object.keys(POLICIES).flatMap((name) =>
      [8, 64, 10_000].map((length) => [name, length] as const),
    );
    let node: ReturnType<typeof forkLimiter>;
    beforeAll(() => void (node = forkLimiter('--expose-gc', '--max-old-space-size=512')));

    it.each(cases)(
      'costs at most 400 bytes a client under %s, with keys of %i characters',
      async (name, length) => {
        const nowhere = freshPlace(
          { target: 'pg' },
          `postgres://postgres@127.0.0.1:${await freePort()}/postgres`,
        );
        await ask(node, 'open', nowhere, POLICIES[name]);

        const { bytesEach, pending } = await ask(node, 'admitMany', clients, length);

        await ask(node, 'close');
        if (TEST_OUTAGE_CLIENTS) print({ name, length, clients, bytesEach });
        expect(pending).toBe(clients);
        expect(bytesEach).toBeLessThanOrEqual(400);
      },
    );
  },
);
