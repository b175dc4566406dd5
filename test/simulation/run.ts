// Runs the real limiter on a simulated clock and a faulty store, and checks the promises of docs/outages.md and
// docs/prefetch.md. Usage: npm run test:simulation -- [--runs N] [--from SEED] [--library PATH] [--count]
import './time.js';
import { resolve } from 'node:path';
import { inspect, parseArgs } from 'node:util';
import * as current from 'nestjs-rate-limits/limiter';
import { play, tally } from './play.js';
import { type Scenario, scenarioOf } from './scenario.js';

const { values } = parseArgs({
  options: {
    runs: { type: 'string', default: '3000' },
    from: { type: 'string', default: '1' },
    /** The built entry point `./limiter` of another release, to run that. */
    library: { type: 'string' },
    /** Lists the runs that fail, rather than stop at the first. */
    count: { type: 'boolean' },
  },
});

/** Drops steps, and makes the rest simpler, for as long as the scenario still fails. */
async function shrink(library: unknown, scenario: Scenario): Promise<Scenario> {
  const { steps } = scenario;
  const simpler = [
    ...steps.map((_, index) => steps.toSpliced(index, 1)),
    ...steps.flatMap((step, index) => {
      if (step.do !== 'consume') return [];
      const fewer = step.policies.length > 1 ? step.policies.map((policy) => ({ policies: [policy] })) : [];
      const changes = step.times > 1 ? [...fewer, { times: step.times - 1 }] : fewer;
      return changes.map((change) => steps.with(index, { ...step, ...change }));
    }),
  ];
  for (const candidate of simpler) {
    const next = { ...scenario, steps: candidate };
    if (await play(library, next)) return shrink(library, next);
  }
  return scenario;
}

async function main() {
  const library = values.library ? await import(resolve(values.library)) : current;
  let failed = 0;
  for (let seed = Number(values.from); seed < Number(values.from) + Number(values.runs); seed++) {
    const scenario = scenarioOf(seed, { prefetches: !values.library });
    const violation = await play(library, scenario);
    if (!violation) continue;
    failed++;
    process.exitCode = 1;
    if (values.count) {
      console.log(`Seed ${seed}: ${violation}`);
      continue;
    }
    const shortest = await shrink(library, scenario);
    console.log(`Seed ${seed}: ${await play(library, shortest)}`);
    return console.log(inspect(shortest, { depth: 4, breakLength: 160, compact: 3 }));
  }
  console.log(JSON.stringify({ ...tally, failed }));
}

void main();
