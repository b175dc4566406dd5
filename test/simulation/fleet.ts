// Simulates many processes that prefetch from one budget, for the table in docs/prefetch.md.
// Usage: npm run test:simulation:fleet
import { time } from './time.js';
import * as library from 'nestjs-rate-limits/limiter';
import { SimulatedStore } from './store.js';

const ONE_WAY_MS = 10;
const SECONDS = 10;

/** Offers `perSecond` requests, spread at random over the processes, to a cap that they reach after 8 seconds. */
async function simulate(processes: number, perSecond: number) {
  time.restart();
  const store = new SimulatedStore(library, ONE_WAY_MS);
  let charge: unknown;
  store.onCharge = (seen) => (charge = seen);
  const maxRequests = 8 * perSecond;
  const options = { maxRequests, windowSeconds: 7 * 86_400, prefetch: 100, logRefusals: false };
  const start = () => library.createRateLimiter({ ...options, storage: store.connect().storage });
  const limiters = await Promise.all(Array.from({ length: processes }, start));

  let [admitted, mostStranded, calls, seed] = [0, 0, 0, 1];
  for (let ms = 0; ms < SECONDS * 1000; ms++) {
    for (let i = 0; i < perSecond / 1000; i++) {
      seed = (seed * 48_271) % 2_147_483_647;
      void limiters[seed % processes].consume('all').then(({ allowed }) => (admitted += Number(allowed)));
    }
    await time.pass(1);
    if (charge) mostStranded = Math.max(mostStranded, store.usedOf(charge) - admitted);
    // The calls are counted from the second second to the sixth, when the budget has room.
    if (ms === 1000 || ms === 6000) calls = store.calls - calls;
  }
  await Promise.all([...limiters.map((limiter) => limiter.close()), time.pass(2000)]);
  if (store.usedOf(charge) !== admitted || admitted > maxRequests) throw new Error('The count is wrong.');
  const percent = (units: number) => `${((100 * units) / maxRequests).toFixed(1)}%`;
  const callsPerRequest = (calls / (5 * perSecond)).toFixed(3);
  return {
    processes,
    perSecond,
    callsPerRequest,
    mostStranded: percent(mostStranded),
    admitted: percent(admitted),
  };
}

async function main() {
  const rows = [];
  for (const [processes, perSecond] of [
    [8, 2000],
    [100, 2000],
    [100, 20_000],
    [1000, 2000],
    [1000, 20_000],
  ])
    rows.push(await simulate(processes, perSecond));
  console.table(rows);
}

void main();
