import { execFileSync } from 'node:child_process';
import type { Charge, CommandKind } from '../../src/core/store.js';
import { MemoryStore } from '../../src/stores/memory/memory-store.js';
import { ManualClock } from '../../src/testing/manual-clock.js';

const DAY_MS = 86_400_000;
const TERMS = { scope: 's', strategy: 'fixedWindow', limit: 5, windowMs: 60_000, cost: 1 } as const;
const chargeOf = (client: string, terms?: Partial<Charge>): Charge => ({
  ...TERMS,
  client,
  blockMs: 0,
  shadow: false,
  lapsesAtMs: 0,
  ...terms,
});

let store: MemoryStore;
afterEach(() => {
  store?.close();
  jest.useRealTimers();
});

function start(maxKeys: number, now?: () => number) {
  const clock = new ManualClock();
  const warnings: string[] = [];
  store = new MemoryStore(maxKeys, now ?? clock.now, (message) => warnings.push(message));
  const run = (kind: CommandKind, client: string, terms?: Partial<Charge>) =>
    store.execute({ kind, charges: [chargeOf(client, terms)], nowMs: undefined, abandoned: false })
      .outcomes[0];

  /** Each leaves a client at one rank, lowest first. */
  const become = {
    open: (client) => run('consume', client),
    exhausted: (client) => run('consume', client, { cost: 5 }),
    refused: (client) => (become.exhausted(client), run('consume', client)),
    blocked: (client) => (become.exhausted(client), run('consume', client, { blockMs: DAY_MS })),
    banned: (client) => run('block', client, { blockMs: DAY_MS }),
  };
  let strangers = 0;
  const flood = (rank: string, count: number) =>
    Array.from({ length: count }, () => `stranger ${strangers++}`).map(
      (client) => (become[rank](client), client),
    );
  const isHeld = (client: string) => run('peek', client).remaining < 5;
  return { clock, warnings, run, become, flood, isHeld };
}

const EARNED = ['open', 'exhausted', 'refused', 'blocked'];

describe('at its cap', () => {
  it.each([...EARNED, 'banned'])('limits newcomers when it is full of %s budgets, and warns once', (rank) => {
    const { run, flood, warnings } = start(10_000);
    flood(rank, 10_000);
    expect(warnings).toEqual([]);

    let admitted = 0;
    for (let call = 0; call < 1000; call++) admitted += Number(run('consume', `newcomer ${call % 20}`).fits);

    expect(admitted).toBe(100);
    expect(store.size).toBe(10_000);
    expect(warnings).toEqual([expect.stringContaining('maxKeys: 10000')]);
  });

  it.each(EARNED)('loses only lower ranks and its like to a flood of %s budgets', (rank) => {
    const { become, flood, isHeld } = start(200);
    const ranks = Object.keys(become);
    for (const each of ranks) become[each](each);

    flood(rank, 2000);

    const higher = ranks.slice(ranks.indexOf(rank) + 1);
    expect(higher.filter(isHeld)).toEqual(higher);
    expect(isHeld(rank)).toBe(false);
  });

  it('evicts the lowest rank first', () => {
    const { flood, isHeld } = start(200);
    const groups = EARNED.toReversed().map((rank) => flood(rank, 50));

    flood('banned', 70);

    // Each keeps a tenth of the store.
    expect(groups.map((clients) => clients.filter(isHeld).length)).toEqual([50, 40, 20, 20]);
  });

  it('keeps a ban through refusals, an update and any flood, and only until it ends', () => {
    const { clock, run, become, flood, isHeld } = start(100);
    const yearly = { windowMs: 366 * DAY_MS };
    run('consume', 'a', yearly);
    become.banned('a');
    run('consume', 'a', yearly);
    store.update(chargeOf('a'), clock.now(), () => {});

    for (const rank of EARNED) flood(rank, 1000);
    expect(run('peek', 'a').fits).toBe(false);

    clock.advance(DAY_MS);
    expect(isHeld('a')).toBe(true);
    flood('open', 1000);
    expect(isHeld('a')).toBe(false);
  });

  it.each([100, 10_000])('evicts none of the latest newcomers, at a maxKeys of %d', (maxKeys) => {
    const { flood, isHeld } = start(maxKeys);
    flood('exhausted', maxKeys);

    for (let round = 0; round < 60; round++) expect(flood('open', maxKeys / 25).every(isHeld)).toBe(true);
  });

  it('keeps counting a client that comes back during a flood', () => {
    const { run, flood } = start(10_000);
    flood('refused', 10_000);

    for (let calls = 1; calls <= 100; calls++) {
      expect(run('consume', 'regular', { limit: 1000 }).used).toBe(calls);
      flood('open', 200);
    }
  });

  it('keeps the clients that came back through a flood that replaces all the others', () => {
    const { become, flood, isHeld } = start(1000);
    flood('open', 980);
    const regulars = flood('open', 20);
    regulars.forEach(become.open);

    flood('open', 1000);

    expect(regulars.every(isHeld)).toBe(true);
  });

  it('keeps the order of eviction however often one client changes its rank', () => {
    const { run, flood, isHeld } = start(1000);
    const latest = flood('exhausted', 999).slice(-100);
    for (let flips = 0; flips < 1000; flips++) {
      run('consume', 'restless', { limit: 1, cost: flips === 0 ? 1 : 0 });
      run('consume', 'restless', { limit: 1 });
    }

    flood('exhausted', 200);

    expect(latest.every(isHeld)).toBe(true);
  });

  it('keeps work in progress through a flood of open budgets', () => {
    const { run, flood } = start(100);
    const place = { scope: 'exports', strategy: 'concurrency', leaseId: 1 } as const;
    run('consume', 'a', place);

    flood('open', 1000);

    expect(run('renew', 'a', place).fits).toBe(true);
  });

  it('holds one budget at a maxKeys of 1', () => {
    const { run, become } = start(1);
    become.banned('a');
    const charges = [chargeOf('b'), chargeOf('c')];
    store.execute({ kind: 'consume', charges, nowMs: undefined, abandoned: false });

    expect([store.size, run('peek', 'b').used]).toEqual([1, 1]);
  });
});

it('keeps every count, rank and expiry as it grows', () => {
  const { clock, run, become, flood, isHeld } = start(9000);
  const banned = flood('banned', 100);
  const brief = Array.from({ length: 1000 }, (_, i) => `brief ${i}`);
  for (const client of brief) run('consume', client, { windowMs: 1000 });
  const open = flood('open', 7900);
  expect(open.map((client) => become.open(client).used)).toEqual(open.map(() => 2));

  clock.advance(1000);
  flood('open', 1000);
  expect([store.size, open.every(isHeld)]).toEqual([9000, true]);
  flood('open', 12_000);
  expect(banned.every(isHeld)).toBe(true);
});

it('updates a state within its cap, and keeps none that has expired', () => {
  const { clock, run, flood } = start(50);
  const spend = (client: string, untilMs: number) =>
    store.update(chargeOf(client), clock.now(), (state) => Object.assign(state, { spent: 5, untilMs }));

  spend('expired', clock.now());
  expect(store.size).toBe(0);
  flood('open', 100);
  spend('b', clock.now() + 1000);
  expect(store.size).toBe(50);

  flood('open', 500);
  expect(run('consume', 'b')).toMatchObject({ fits: false, used: 5 });
});

describe('its sweeper', () => {
  it('keeps strikes that outlast their block', () => {
    jest.useFakeTimers();
    const { clock, run } = start(10);
    run('consume', 'a', { cost: 6, blockMs: 1000, blockStepsMs: [1000, DAY_MS] });

    const sizeAfter = (ms: number) => (clock.advance(ms), jest.advanceTimersByTime(1000), store.size);
    expect([sizeAfter(DAY_MS), sizeAfter(2000)]).toEqual([1, 0]);
  });

  it('stops while the clock stands still, and starts again on a write', () => {
    jest.useFakeTimers();
    const { clock, become } = start(10);
    become.open('a');
    jest.runAllTimers();
    expect(store.size).toBe(1);

    clock.advance(DAY_MS);
    become.open('b');
    jest.advanceTimersByTime(1000);
    expect(store.size).toBe(1);
  });

  it('rests until a distant expiry, and stops when nothing is left', () => {
    jest.useFakeTimers();
    start(10, () => Date.now()).run('block', 'a', { blockMs: 366 * DAY_MS });

    jest.runAllTimers();

    expect(store.size).toBe(0);
  });
});

it('takes at most 120 bytes for a budget, even when each has a scope of its own', () => {
  const script = `
    const bytes = () => (gc(), gc(), process.memoryUsage().heapUsed + process.memoryUsage().arrayBuffers);
    const store = new (require(process.argv[1]).MemoryStore)(1e6);
    const before = bytes();
    for (let i = 0; i < 200_000; i++) {
      const charge = { ...${JSON.stringify(chargeOf(''))}, scope: '["fixedWindow",60000,"manual",' + i + ']', client: 'user:' + i };
      store.execute({ kind: 'consume', charges: [charge], nowMs: 1 });
    }
    process.stdout.write(JSON.stringify([bytes() - before, store.size]));`;
  const register = require.resolve('../support/register.js');
  const source = require.resolve('../../src/stores/memory/memory-store.ts');

  const output = execFileSync(process.execPath, ['--expose-gc', '-r', register, '-e', script, source]);

  const [bytes, budgets] = JSON.parse(String(output));
  expect(budgets).toBe(200_000);
  expect(bytes / budgets).toBeLessThanOrEqual(120);
});
