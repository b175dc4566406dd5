import { ManualClock } from 'nestjs-rate-limits/testing';
import { TypeOrmStore } from 'nestjs-rate-limits/typeorm';
import { MAX_RECORD_LENGTH } from '../../src/core/records.js';
import { type Platform, statusesOf } from '../support/app.js';
import { describeInChromium } from '../support/browser.js';
import { AS_OPERATOR, budgetIn, press, SECRET_KEY, startShop, totalsOf } from '../support/dashboard.js';
import { eventually } from '../support/eventually.js';
import { describeWith } from '../support/servers/index.js';
import { mongodb } from '../support/servers/mongodb.js';
import { connect, type Connection, type Target } from '../support/stores.js';

const CLIENT = '203.0.113.7';

const connections: Connection[] = [];
afterAll(() => Promise.all(connections.map(({ close }) => close())));

/** Gives the way to start apps that share one store and one clock. */
async function cluster(target: Target = 'sqljs', url?: string) {
  const clock = new ManualClock(Math.floor(Date.now() / 3_600_000) * 3_600_000);
  const open = async () => connections[connections.push(await connect(target, url)) - 1];
  const embedded = url ? undefined : await open();
  const start = async (options = {}, platform?: Platform) => {
    const storage = embedded ? new TypeOrmStore(embedded.dataSource!) : (await open()).store;
    const shop = await startShop(
      { storage, clock: clock.now, storeTimeoutMs: 10_000, ...options },
      { shared: true, platform },
    );
    return { ...shop, records: storage.records! };
  };
  return { start, clock };
}

function itSharesEverything(target: Target, urlOf: () => string | undefined) {
  it('shows the traffic, top clients and blocks of every process, and acts on a key that it never saw', async () => {
    const { start } = await cluster(target, urlOf());
    const [here, there] = [await start({}, 'fastify'), await start()];
    await statusesOf(8, (i) => [here, there][i % 2].browse(CLIENT));
    await statusesOf(4, () => there.order(SECRET_KEY, '198.51.100.9'));
    await there.service.block('555-0100', 600, { maxRequests: 3 });

    const overview = await eventually(async () => {
      const latest = await here.read('overview');
      expect(totalsOf(latest.requests)).toMatchObject({ allowed: 7, refused: 5 });
      expect(latest.blocks.clients).toMatchObject([{ blocks: [{ policy: 'manual', leftMs: 600_000 }] }]);
      return latest;
    });
    expect(overview).toMatchObject({ sharing: 'on', processes: { running: 2, stopped: 0 } });
    expect(overview.refused).toMatchObject([
      { client: CLIENT, count: 3 },
      { policy: 'orders', count: 2, addresses: [{ address: '198.51.100.9', count: 2 }] },
    ]);
    expect((await here.records.list('figures')).join()).not.toMatch(new RegExp(`${SECRET_KEY}|555-0100`));

    const { client } = overview.refused[1];
    expect(budgetIn(await here.act('lookup', { client }), 'orders')).toMatchObject({
      spent: 2,
      remaining: 0,
    });
    await here.act('reset', { client }).expect(200);
    await here.order(SECRET_KEY).expect(201);
    await here.act('override', { client, policy: 'orders', maxRequests: 9 }).expect(200);
    expect(await here.service.peek(SECRET_KEY, 'orders')).toMatchObject({ limit: 9, remaining: 8 });
    await here.act('unblock', { client: overview.blocks.clients[0].client }).expect(200);
    expect((await there.service.peek('555-0100', { maxRequests: 3 })).allowed).toBe(true);
    expect((await there.read('overview')).blocks.clients).toEqual([]);
  });
}

describe('on SQLite', () => itSharesEverything('sqljs', () => undefined));
describeWith('redis', 'on Redis', (server) => itSharesEverything('ioredis', () => server().url));
describeWith('postgres', 'on PostgreSQL', (server) => itSharesEverything('postgres', () => server().url));
describeWith('mariadb', 'on MariaDB', (server) => itSharesEverything('mariadb', () => server().url));
describeWith(mongodb, 'on MongoDB', (server) => itSharesEverything('mongodb', () => server().url));

it("keeps a stopped process's traffic for the hour, and its blocks and computed maximums", async () => {
  const { start, clock } = await cluster();
  const options = { maxRequests: () => 3, windowSeconds: 3600 };
  const before = await start(options);
  await statusesOf(4, () => before.browse(CLIENT));
  await before.act('block', { client: SECRET_KEY, seconds: 7200 });
  await before.app.close();

  clock.advance(59 * 60_000);
  const after = await start(options);
  const overview = await after.read('overview');
  expect(overview).toMatchObject({
    processes: { running: 1, stopped: 1 },
    refused: [{ client: CLIENT, count: 1 }],
  });
  expect(overview.requests.allowed).toEqual([3, ...Array(59).fill(0)]);
  expect(budgetIn(await after.act('lookup', { client: CLIENT }), 'default')).toMatchObject({
    maxRequests: 3,
    remaining: 0,
  });

  clock.advance(60_000);
  const later = await after.read('overview');
  expect(later).toMatchObject({ processes: { running: 1, stopped: 0 }, refused: [] });
  expect(later.blocks.clients).toMatchObject([{ blocks: [{ leftMs: 3_600_000 }, { leftMs: 3_600_000 }] }]);
});

it('writes nothing for a check, and a record that fits under any traffic', async () => {
  const { start } = await cluster();
  const { service, records, app } = await start({ logRefusals: false });
  const put = jest.spyOn(records, 'put');
  const startMs = performance.now();
  const name = (i: number) => `${'ü'.repeat(40)}-${i % 150}`;
  await Promise.all(
    Array.from({ length: 600 }, (_, i) =>
      service.consume(`key-${i}`, { name: name(i), maxRequests: 0, blockSeconds: 60 }),
    ),
  );
  expect(put.mock.calls.length).toBeLessThanOrEqual(1 + (performance.now() - startMs) / 3000);

  put.mockClear();
  await app.close();
  expect(put.mock.calls.length).toBeGreaterThanOrEqual(2);
  for (const [, { text }] of put.mock.calls) {
    expect(text.length).toBeLessThanOrEqual(MAX_RECORD_LENGTH);
    expect(text).toMatch(/^[ -~]+$/);
  }
});

it('passes over records that it cannot read, and says when it can read none', async () => {
  const { start } = await cluster();
  const { records, read } = await start();
  for (const [digit, text] of ['{"format":2,"traffic":7}', 'not JSON', 'null'].entries())
    await records.put('figures', { id: String(digit).repeat(32), text, expiresAtMs: undefined });
  expect(await read('overview')).toMatchObject({ sharing: 'on', processes: { running: 1, stopped: 0 } });
  jest.spyOn(records, 'list').mockRejectedValue(new Error('no'));
  await eventually(async () => expect((await read('overview')).sharing).toBe('failing'));
});

it('needs a store with records, unless there is no store', async () => {
  const storage = { execute: async () => ({ nowMs: 0, outcomes: [] }) };
  await expect(startShop({ storage }, { shared: true })).rejects.toThrow(/records.*shared: true/);
  expect((await (await startShop({}, { shared: true })).read('overview')).sharing).toBe('off');
});

describeInChromium('the page, with shared figures', (visit) => {
  it('says how many processes it covers, and lifts a block that another made', async () => {
    const { start } = await cluster();
    const [here, there, gone] = [await start(), await start(), await start()];
    await gone.service.block(SECRET_KEY, 5400, 'orders');
    await gone.app.close();
    const { page, errors } = await visit(`${here.url}/rate-limits`, AS_OPERATOR);
    await page.getByText('The last hour in 2 processes, and 1 that stopped reporting.').waitFor();
    await page.locator('#blocks').getByText('1 h 30 min').waitFor();
    await press(page, 'Lift');
    await page.locator('#blocks li').waitFor({ state: 'detached' });
    await there.order(SECRET_KEY).expect(201);
    expect(errors).toEqual([]);
  });
});
