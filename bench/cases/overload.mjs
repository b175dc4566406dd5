// A store that is far away: the highest rate that it holds, and what bystanders get in a flood of twice that.
import { ours, roomyLimit } from '../contestants.mjs';
import { startWorker } from '../processes.mjs';
import { behindLatency } from '../relay.mjs';
import { atLeast, figure, shown } from '../rows.mjs';
import { newPlace, STORE_TITLES, urlOf } from '../servers.mjs';

const LATENCY_MS = 20;
const TARGETS_PER_SECOND = { redis: 20_000, postgres: 10_000, mariadb: 5000 };
/** The rates that are tried, as multiples of the target. */
const STEPS = [0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6];
/** A longer queue at the end of a step is growing, and would degrade checks if the step went on. */
const LONGEST_LAG_MS = 250;

async function highestHeld(worker, rates, stepMs) {
  let held = 0;
  for (const perSecond of rates) {
    const { degraded, lagMs } = await worker.call('offer', perSecond, stepMs);
    if (degraded > 0 || lagMs > LONGEST_LAG_MS) break;
    held = perSecond;
  }
  return held;
}

export const OVERLOAD_CASES = Object.entries(TARGETS_PER_SECOND).map(([store, target]) => ({
  name: `overload-${store}`,
  needs: [store],
  async run(settings) {
    const { stepMs, scale } = settings;
    const { url } = await behindLatency(await urlOf(store), LATENCY_MS, settings);
    const worker = await startWorker('offered-load', {
      contestant: ours('tokenBucket'),
      place: await newPlace(store, url),
      limit: roomyLimit(1e9),
    });
    const rates = STEPS.map((step) => step * target * scale);

    await worker.call('offer', rates[0], stepMs / 2); // Opens the connections, and warms up.
    await worker.call('recover');
    const held = await highestHeld(worker, rates, stepMs);
    await worker.call('recover');
    const { flood, bystanders, heldBytes } = await worker.call('flood', 2 * (held || rates[0]), 2 * stepMs);

    const shareByStore = ({ sent, degraded }) => (100 * (sent - degraded)) / sent;
    const row = (about, value, unit, more) => ({
      table: 'overload',
      label: `${STORE_TITLES[store]}: ${about}`,
      figures: { value: figure([value], unit) },
      ...more,
    });
    return [
      row('highest rate held', held, 'a second', { target: atLeast(target * scale) }),
      row('bystanders that the store decided', shareByStore(bystanders), '%', {
        beside: `${shown(flood.sentPerSecond)} a second, ${shown(shareByStore(flood))}% by the store`,
      }),
      row('memory held at the height of the flood', heldBytes / 1e6, 'MB'),
    ];
  },
}));
