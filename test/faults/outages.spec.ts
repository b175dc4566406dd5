// Jest fails a test in which a rejection goes unhandled, so each of these rules that out too.
import { setImmediate as turn } from 'node:timers/promises';
import { RedisStore } from 'nestjs-rate-limits/redis';
import { statusesOf } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { createRedisClient, isRedis, isTypeOrm } from '../support/stores.js';
import * as rig from './rig.js';

const { connectTo, inTime, remainingOf, startOn, takeWholePool, TIMEOUT_MS, times } = rig;

type App = Awaited<ReturnType<typeof startOn>>;

const LOGGED_ONCE = [expect.stringMatching(/^error: The store is down.*: \S/), 'log: The store is back.'];
const FIXED = { strategy: 'fixedWindow' } as const;

/** A purge that happens to fall into the outage has a line of its own. */
const outageLines = ({ logs }: App) => logs.filter((line) => !line.includes('Could not purge'));

/** The first requests meet the fault. Some wait on the store, and most in the queue behind those. */
async function expectFirstAnswersInTime({ http, service }: App, spent: number) {
  const lone = service.consume('kept', FIXED);
  await turn();
  const checks = Promise.all([lone, ...times(300, () => service.consume('kept'))]);
  const requests = Promise.all(['/local', '/allow', '/deny'].map((path) => http.get(path)));
  const [decisions, responses] = await inTime(Promise.all([checks, requests]));

  expect(decisions.filter(({ degraded }) => !degraded)).toEqual([]);
  expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(1 + rig.BUDGET.maxRequests - spent);
  expect(responses.map(({ status }) => status)).toEqual([200, 200, 503]);
}

async function expectLaterAnswersAtOnce({ http, service, store }: App) {
  const execute = jest.spyOn(store, 'execute');
  const nextTurn = turn('too late');
  expect(await Promise.race([service.consume('later'), nextTurn])).toMatchObject({ degraded: true });

  const denied = await http.get('/local-and-deny').expect(503).expect('Retry-After', '1');
  expect(denied.body).toMatchObject({ error: 'Service Unavailable', policy: 'deny', retryAfterSeconds: 1 });
  // One of the two local units went to the first request, and none to the denied one.
  expect(await statusesOf(2, () => http.get('/local-and-allow'))).toEqual([200, 429]);
  expect(await statusesOf(3, () => http.get('/allow'))).toEqual([200, 200, 200]);
  await expect(service.reset('kept')).rejects.toThrow(/store is down/);
  await expect(service.block('kept', 60)).rejects.toThrow(/store is down/);

  expect(execute.mock.calls.filter(([{ charges }]) => !charges[0].scope.includes('probe'))).toEqual([]);
}

async function expectOutage(app: App, end: () => unknown, spent = 0) {
  try {
    await expectFirstAnswersInTime(app, spent);
    await expectLaterAnswersAtOnce(app);
  } finally {
    await end();
  }
  await eventually(() => expect(outageLines(app)).toEqual(LOGGED_ONCE), 40_000);
  expect(await statusesOf(3, () => app.http.get('/deny'))).toEqual([200, 200, 429]);
  if (app.dataSource) await (await takeWholePool(app.dataSource))();
}

/** Holds the event loop for longer than the limiter waits, and PostgreSQL for an idle transaction. */
const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2.25 * TIMEOUT_MS);

jest.setTimeout(120_000);

rig.describeEveryStore(({ target, server, place }) => {
  /** `begin` gives the way to end the fault. */
  async function expectToSurvive(begin: (app: App) => Promise<() => unknown>) {
    const app = await startOn(await connectTo(place()));
    const { service } = app;
    await service.consume('kept', undefined, { cost: 3 });
    await service.consume('kept', FIXED, { cost: 4 });

    await expectOutage(app, await begin(app), 3);

    expect([await remainingOf(service, 'kept'), await remainingOf(service, 'kept', FIXED)]).toEqual([0, 5]);
    expect(app.outages).toEqual(['storeDown', 'storeUp']);
    expect(outageLines(app)).toEqual(LOGGED_ONCE);
  }

  it('answers while the store is frozen, and adds what it admitted afterwards', () =>
    expectToSurvive(async () => (server().freeze(), server().thaw)));

  it('answers while the store is dead, and finds its counts after a restart', () =>
    expectToSurvive(async () => (await server().kill(), server().restart)));

  if (isTypeOrm(target)) {
    it("answers while the app's pool is exhausted", () =>
      expectToSurvive(({ dataSource }) => takeWholePool(dataSource!)));
  }

  it('starts while the store is unreachable', async () => {
    // TypeORM cannot initialize without its server, but a Redis client can be made without one.
    let connection = isRedis(target) ? undefined : await connectTo(place());
    await server().kill();
    if (isRedis(target)) {
      const { client, close } = createRedisClient(target, server().url);
      client.connect().catch(() => {}); // ioredis reports the first attempt, and goes on trying.
      connection = rig.closeAfterTest({ store: new RedisStore(client, place().store), client, close });
    }

    const app = await startOn(connection!);

    expect(app.logs).toEqual([LOGGED_ONCE[0]]);
    await expectOutage(app, server().restart);
  });

  it('admits no more than the limit when the store crashes under load', async () => {
    const limit = { maxRequests: 600, onStoreError: 'deny' } as const;
    const { service } = await startOn(await connectTo(place()));
    const seen: number[] = [];
    let restarted: Promise<void> | undefined;
    const untilRefused = async () => {
      for (;;) {
        const { allowed, degraded, remaining } = await service.consume('busy', limit);
        if (degraded) await remainingOf(service, 'busy', limit);
        else if (!allowed) return;
        else if (seen.push(remaining) === 200) restarted = server().restart();
      }
    };

    await Promise.all(times(20, untilRefused)).finally(() => restarted);

    // No unit was given out twice. Only a check in flight at the crash can be charged and not admitted.
    expect(new Set(seen).size).toBe(seen.length);
    expect(seen.length).toBeGreaterThanOrEqual(600 - 20);
  });

  it('takes a stall of the event loop for no outage', async () => {
    const { service, logs } = await startOn(await connectTo(place()));
    const inFlight = service.consume('a', FIXED);
    await turn();
    const queued = service.consume('a');

    stall();

    expect(await Promise.all([inFlight, queued])).toMatchObject(
      times(2, () => ({ degraded: false, remaining: 9 })),
    );
    expect(logs).toEqual([]);
  });

  if (!isTypeOrm(target)) return;

  it('takes a stall in the middle of a transaction for no outage, and charges once', async () => {
    const { service, logs, dataSource } = await startOn(await connectTo(place()));
    const stallOnce = jest.fn().mockImplementationOnce(stall);
    dataSource!.logger.logQuery = (query) => /INSERT|UPDATE/.test(query) && stallOnce();

    expect(await service.consume('a')).toMatchObject({ degraded: false, remaining: 9 });

    expect(stallOnce).toHaveBeenCalled();
    expect(await remainingOf(service, 'a')).toBe(9);
    expect(logs).toEqual([]);
  });
});
