import { createLimit, DEFAULT_POLICY } from '../../src/core/policy.js';
import { createCharge } from '../../src/limiter/charges/charge.js';
import { Stock } from '../../src/limiter/prefetch/stock.js';
import { LocalBudget } from '../../src/limiter/shared/local-budget.js';

/** A budget of 10 in 10 seconds, so that a bucket refills one token a second. */
function budgetUnder(strategy) {
  const limit = createLimit('a', { ...DEFAULT_POLICY, strategy, windowSeconds: 10 }, 'named', 'a test');
  const charge = (cost, lapsesAtMs, more = {}) => ({
    ...createCharge(limit, 'a', 10, cost),
    lapsesAtMs,
    ...more,
  });
  const budget = new LocalBudget(charge(0, 0), 'a');
  const pending = () => budget.operations.map(({ cost, lapsesAtMs }) => [cost, lapsesAtMs]);
  return { budget, charge, pending };
}

describe("a token bucket's pending operations", () => {
  it('merge costs, and lapse when all of them have refilled', () => {
    const { budget, charge, pending } = budgetUnder('tokenBucket');
    budget.spend(charge(2, 2000));
    budget.spend(charge(3, 3000));
    expect(pending()).toEqual([[5, 5000]]);
  });

  it.each([
    ['a part of an unsent cost shortens it', 1, [[2, 2000]]],
    ['all of an unsent cost cancels it', 3, []],
    [
      'more than an unsent cost waits behind it',
      4,
      [
        [3, 3000],
        [-4, 3000],
      ],
    ],
  ])('a refund of %s', (_, cost, expected) => {
    const { budget, charge, pending } = budgetUnder('tokenBucket');
    const operation = budget.spend(charge(3, 3000));
    budget.refund(charge(cost, 3000, { operation }), 0);
    expect(pending()).toEqual(expected);
  });

  it('a refund of a cost that has been sent leaves that cost, and any later one, as it is', () => {
    const { budget, charge, pending } = budgetUnder('tokenBucket');
    const operation = Object.assign(budget.spend(charge(3, 3000)), { attempt: { deadlineMs: 0 } });
    budget.spend(charge(2, 5000));
    budget.refund(charge(1, 3000, { operation }), 0);
    expect(pending()).toEqual([
      [3, 3000],
      [2, 5000],
      [-1, 3000],
    ]);
  });

  it('a refund of tokens that have refilled is dropped', () => {
    const { budget, charge, pending } = budgetUnder('tokenBucket');
    budget.refund(charge(1, 1000), 1000);
    expect(pending()).toEqual([]);
  });
});

it('a pending block is dropped exactly when it ends', () => {
  const { budget } = budgetUnder('fixedWindow');
  budget.blockedUntilMs = 1000;
  budget.dropLapsed(999);
  expect(budget.isPending).toBe(true);
  budget.dropLapsed(1000);
  expect(budget.isPending).toBe(false);
});

it('after a reset, only a cost that was sent can still be refunded', () => {
  const { budget, charge } = budgetUnder('slidingWindow');
  const sent = Object.assign(budget.spend(charge(1, 1000)), { attempt: { deadlineMs: 0 } });
  const unsent = budget.spend(charge(1, 2000));
  budget.clear();
  expect([sent.lapsesAtMs, unsent.lapsesAtMs]).toEqual([1000, 0]);
});

describe('a stock', () => {
  function usedAtZero() {
    const stock = new Stock(budgetUnder('fixedWindow').charge(1, 0));
    stock.noteUse(1, 0, 0);
    return stock;
  }

  it('can be deleted two seconds after its client went quiet', () => {
    expect([1999, 2000].map((realMs) => usedAtZero().isIdle(realMs))).toEqual([false, true]);
  });

  it.each([{ units: 1 }, { unitsAway: 1 }, { taking: Promise.resolve() }, { pauses: 1 }])(
    'is kept while it has %j',
    (fields) => {
      expect(Object.assign(usedAtZero(), fields).isIdle(2000)).toBe(false);
    },
  );

  it('holds on to a refund and a borrower only until they end', async () => {
    const stock = usedAtZero();
    stock.noteReturn(3, Promise.resolve());
    stock.lendUntil(Promise.resolve());
    expect([stock.unitsAway, stock.borrowers.size]).toEqual([3, 1]);
    await stock.returning;
    expect([stock.unitsAway, stock.borrowers.size, stock.returning]).toEqual([0, 0, undefined]);
  });
});
