import { deepStrictEqual, strictEqual } from 'node:assert';
import type { LimitCharge } from '../../limiter/charges/charge.js';
import { type Cases, countAdmitted, type Trial } from './trial.js';

/**
 * Creates a concurrency budget with 30-second leases, and returns a function that makes a charge on it for a
 * `leaseId`.
 */
function placesOf(trial: Trial, maximum: number): (leaseId: number, cost?: number) => LimitCharge {
  const charge = trial.places(maximum, 30);
  return (leaseId, cost = 1) => ({ ...charge, leaseId, cost });
}

/** The tests for a store with the feature `concurrency`. */
export const CONCURRENCY_CASES: Cases = {
  async 'hands out each place once to requests that arrive together'(trial) {
    const place = placesOf(trial, 3);
    const decisions = await Promise.all(Array.from({ length: 20 }, (_, i) => trial.consume(place(i + 1))));
    strictEqual(countAdmitted(decisions), 3);
  },

  async 'takes a place back once, by its lease'(trial) {
    const place = placesOf(trial, 5);
    await trial.expect('consume', place(2 ** 48, 3), { remaining: 2, lapsesAtMs: 30_000 });
    await trial.expect('consume', place(2 ** 48 - 1, 2), { remaining: 0, used: 5 });
    await trial.at(50).expect('consume', place(3), { fits: false, retryAtMs: 1050 });

    for (const leaseId of [2 ** 48, 2 ** 48, 3]) await trial.execute('refund', place(leaseId));
    await trial.expect('peek', place(4), { fits: true, remaining: 3 });
  },

  async 'frees a place when its lease lapses, and never revives it'(trial) {
    const place = placesOf(trial, 2);
    await trial.consume(place(1));
    await trial.consume(place(2));
    await trial.at(29_999).expect('renew', place(1), { fits: true, lapsesAtMs: 59_999, remaining: 0 });

    await trial.at(30_000).expect('peek', place(3), { fits: true, remaining: 1 });
    await trial.expect('renew', place(2), { fits: false, lapsesAtMs: 0, remaining: 1 });
    await trial.at(29_999).expect('renew', place(2), { fits: false });
    await trial.at(59_999).expect('peek', place(3), { remaining: 2 });
  },

  async 'renews each of several places by itself, blocked or not'(trial) {
    const [lost, held] = [placesOf(trial, 1)(1), placesOf(trial, 1)(2)];
    await trial.consume(lost, held);
    await trial.execute('reset', lost);
    await trial.execute('block', { ...held, blockMs: 35_000 });

    const { outcomes } = await trial.at(20_000).execute('renew', lost, held);
    deepStrictEqual([outcomes[0].fits, outcomes[1].fits], [false, true]);
    await trial.expect('consume', { ...held, leaseId: 3 }, { fits: false, retryAtMs: 35_000 });
    await trial.at(49_999).expect('peek', held, { fits: false, used: 1 });
  },

  async 'takes no place when another limit refuses, and spends nothing when there is none'(trial) {
    const place = placesOf(trial, 1);
    const quota = trial.budget('fixedWindow', 2);
    await trial.consume(place(1), { ...quota, cost: 3 });
    await trial.expect('consume', place(2), { fits: true });

    await trial.consume(quota, place(3));
    await trial.expect('peek', quota, { remaining: 2 });
  },

  async 'spends a place that does not fit, once for its lease'(trial) {
    if (!trial.offers('spend')) return;
    const place = placesOf(trial, 1);
    await trial.consume(place(1));
    await trial.expect(
      'spend',
      { ...place(2), lapsesAtMs: trial.startMs + 9000 },
      { used: 2, lapsesAtMs: 9000 },
    );
    await trial.expect('spend', place(2), { fits: true, used: 2, lapsesAtMs: 30_000 });

    await trial.execute('refund', place(2));
    await trial.expect('peek', { ...place(3), limit: 2 }, { remaining: 1 });
  },
};
