import { setTimeout as sleep } from 'node:timers/promises';
import { createRateLimiter } from 'nestjs-rate-limits/limiter';
import { freshPlace } from '../support/engines.js';
import { startRelay } from '../support/relay.js';
import { describeWith } from '../support/servers/index.js';
import { mongodb } from '../support/servers/mongodb.js';
import { connect } from '../support/stores.js';

// Eight nodes check one key 200 times a second, on a store 20 ms away, with the default timeout. Everything runs
// ten times slower than that, so that the time which a busy machine adds is small beside a round trip.
const SLOWER = 10;
const [NODES, CHECKS, CAP] = [8, 450, 400];
const bucket = { strategy: 'tokenBucket', maxRequests: CAP, windowSeconds: 30 * 86_400 } as const;
const fixed = { ...bucket, strategy: 'fixedWindow' } as const;

for (const [kind, target] of [
  ['postgres', 'pg'],
  ['mariadb', 'mariadb'],
  ['mysql', 'mysql2'],
  ['redis', 'ioredis'],
  [mongodb, 'mongodb'],
] as const) {
  describeWith(kind, 'eight nodes on one key of a distant store', (server) => {
    async function race(limits) {
      const place = freshPlace({ target }, server().url);
      const relay = await startRelay(place.url, { latencyMs: 20 * SLOWER });
      const connections = await Promise.all(
        Array.from({ length: NODES }, () => connect(target, relay.url, { store: place.store })),
      );
      const options = { storeTimeoutMs: 1000 * SLOWER, logRefusals: false };
      const nodes = await Promise.all(
        connections.map(({ store }) => createRateLimiter({ ...options, storage: store })),
      );
      try {
        const checks: ReturnType<(typeof nodes)[0]['consume']>[] = [];
        for (let i = 0; i < CHECKS; i++) {
          checks.push(nodes[i % NODES].consume('key', limits));
          await sleep(5 * SLOWER);
        }
        return await Promise.all(checks);
      } finally {
        await Promise.all(nodes.map((node) => node.close()));
        await Promise.all(connections.map(({ close }) => close()));
        await relay.close();
      }
    }

    it('admit exactly the maximum, with none degraded, of a count, a bucket, and two limits at once', async () => {
      const cases = [fixed, bucket, [fixed, { ...bucket, strategy: 'slidingWindow' }]];
      const totals = (await Promise.all(cases.map(race))).map((decisions) => ({
        admitted: decisions.filter(({ allowed }) => allowed).length,
        degraded: decisions.filter(({ degraded }) => degraded).length,
      }));
      expect(totals).toEqual(cases.map(() => ({ admitted: CAP, degraded: 0 })));
    }, 90_000);
  });
}
