import { performance } from 'node:perf_hooks';
import { backOff, ConflictError } from '../../src/stores/optimistic/conflicts.js';
import { independentGroups } from '../../src/stores/optimistic/decide.js';
import { StuckBudgets } from '../../src/stores/optimistic/stuck-budgets.js';
import { MAX_REMEMBERED_BYTES, RememberedBudgets } from '../../src/stores/optimistic/remembered-budgets.js';
import { ServerClock } from '../../src/stores/optimistic/server-clock.js';
import { type BudgetRows, plainRow, rowCodec } from '../../src/stores/sql/row.js';

afterEach(() => jest.restoreAllMocks());

describe('remembered budgets', () => {
  const rowsOf = (length: number): BudgetRows => [
    { ...plainRow('', 0, 0), state: length ? '1'.repeat(length) : null },
  ];

  it.each([
    ['counts', 0, 300_000],
    ['long logs', 60_000, 3000],
  ])('keep the latest of many %s within their bytes', (_, length, count) => {
    const remembered = new RememberedBudgets(rowCodec);
    const rows = rowsOf(length);
    const keys = Array.from({ length: count }, (_, index) => String(index));
    for (const key of keys) remembered.set(key, rows);

    const kept = keys.filter((key) => remembered.get(key));
    expect(kept).toEqual(keys.slice(-kept.length));
    expect(kept.length * (length + 300)).toBeLessThanOrEqual(MAX_REMEMBERED_BYTES);
    expect(kept.length * (length + 400)).toBeGreaterThan(MAX_REMEMBERED_BYTES / 2);
  });

  it('forget nothing for one busy log, however often it is written', () => {
    const remembered = new RememberedBudgets(rowCodec);
    const rows = rowsOf(60_000);
    remembered.set('quiet', rowsOf(0));
    for (let write = 0; write < 3000; write++) remembered.set('busy', rows);
    expect(remembered.get('quiet')).toBeDefined();
  });
});

describe("the estimate of the server's time", () => {
  const at = (localMs: number) => jest.spyOn(performance, 'now').mockReturnValue(localMs);

  it('counts from the arrival of the quickest answer', () => {
    const clock = new ServerClock();
    at(110);
    clock.observe(5000, 100);
    at(500);
    clock.observe(5100, 200);
    expect(clock.nowMs()).toBe(5390);
  });

  it.each([4000, 9000])('follows a server whose clock is set to %d', (serverMs) => {
    const clock = new ServerClock();
    at(110);
    clock.observe(5000, 100);
    at(210);
    clock.observe(serverMs, 200);
    expect(clock.nowMs()).toBe(serverMs);
  });
});

it('groups the jobs that share a budget, directly or not, and keeps the order of each budget', () => {
  const jobs = ['a', 'b', 'c', 'b', 'd', 'ad', 'db', 'ce'].map((keys, index) => ({
    budgets: [...keys],
    index,
  }));
  const groups = independentGroups(jobs as never) as unknown as (typeof jobs)[];

  expect(groups.map((group) => group.map(({ index }) => index).sort())).toEqual([
    [0, 1, 3, 4, 5, 6],
    [2, 7],
  ]);
  for (const key of 'abcde') {
    const of = (list: typeof jobs) => list.filter(({ budgets }) => budgets.includes(key));
    expect(of(groups.flat())).toEqual(of(jobs));
  }
});

it('takes a row for held only if it stays locked and does not change', async () => {
  const findLocked = jest
    .fn()
    .mockResolvedValueOnce(new Map(Object.entries({ held: '1', busy: '1', freed: '1' })))
    .mockResolvedValueOnce(new Map(Object.entries({ held: '1', busy: '2' })));
  const held = new StuckBudgets({ findLocked });
  const keys = ['held', 'busy', 'freed', 'free'];

  await held.findAmong(keys, 0);
  expect(keys.filter((key) => held.hasAny([{ key }]))).toEqual(['held']);
});

it('pauses at random between conflicts, after the first few, and gives up at the hundredth', async () => {
  const random = jest.spyOn(Math, 'random').mockReturnValue(0);
  const conflict = new ConflictError();
  await backOff(conflict, 3);
  expect(random).not.toHaveBeenCalled();
  await backOff(conflict, 4);
  expect(random).toHaveBeenCalled();

  await expect(backOff(conflict, 100)).rejects.toBe(conflict);
  await expect(backOff(new Error('lost'), 1)).rejects.toThrow('lost');
});
