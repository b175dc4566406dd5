import type { Tally } from './tally.js';

/** The value of one series. */
export type Sample = readonly [value: number, labels: Record<string, string>];

/** A metric that is read from the tally when it is scraped. The name is spelled as in OpenTelemetry. */
export interface Metric {
  readonly name: string;
  readonly description: string;
  readonly kind: 'counter' | 'gauge';
  readonly labelNames: readonly string[];
  readonly read: (tally: Tally) => Sample[];
}

export const METRICS: readonly Metric[] = [
  {
    name: 'rate_limit.decisions',
    description: 'Decisions, by policy and outcome.',
    kind: 'counter',
    labelNames: ['policy', 'outcome'],
    read: ({ policies }) =>
      policies.flatMap(({ policy, allowed, refused, shadowRefused, unavailable }) =>
        Object.entries({ allowed, refused, shadow_refused: shadowRefused, unavailable }).map(
          ([outcome, count]): Sample => [count, { policy, outcome }],
        ),
      ),
  },
  {
    name: 'rate_limit.near_limit_decisions',
    description: 'Allowed decisions that left a fifth of the budget or less.',
    kind: 'counter',
    labelNames: ['policy'],
    read: ({ policies }) => policies.map(({ policy, nearLimit }) => [nearLimit, { policy }]),
  },
  single('counter', 'degraded_decisions', 'Decisions made without the shared store.', (t) => t.degraded),
  single('gauge', 'store.up', '1 while the store answers, 0 in an outage.', (t) => +!t.limiter.ledger.outage),
  single('gauge', 'memory.budgets', 'Budgets held in this process.', (t) => t.limiter.ledger.budgetsInMemory),
];

/** The one metric that is recorded as it happens. Only a shared store feeds it. */
export const STORE_LATENCY = {
  name: 'rate_limit.store.duration',
  description: 'How long the shared store took to answer, queueing included.',
  bucketsSeconds: [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5],
};

function single(
  kind: Metric['kind'],
  name: string,
  description: string,
  read: (tally: Tally) => number,
): Metric {
  return {
    name: `rate_limit.${name}`,
    description,
    kind,
    labelNames: [],
    read: (tally) => [[read(tally), {}]],
  };
}
