import type { DecisionCounter, OutcomeCounts, PolicyCounts } from './decision-counter.js';

/** The current value of one time series, and the labels that identify that series. */
export type Sample = readonly [value: number, labels: Record<string, string>];

/** A metric whose values are read from the `DecisionCounter` at each scrape. Its name is in OpenTelemetry's style. */
export interface Metric {
  readonly name: string;
  readonly description: string;
  readonly kind: 'counter' | 'gauge';
  readonly labelNames: readonly string[];
  readonly read: (counter: DecisionCounter) => Sample[];
}

export const METRICS: readonly Metric[] = [
  byOutcome('requests', 'Requests that met a limit, each once, by outcome.', ({ requests }) => requests),
  byOutcome('manual_checks', 'Calls of consume and enforce, by outcome.', ({ manualChecks }) => manualChecks),
  {
    name: 'rate_limit.decisions',
    description: 'Decisions, by policy and outcome.',
    kind: 'counter',
    labelNames: ['policy', 'outcome'],
    read: ({ policies }) => policies.flatMap((counts) => outcomeSamples(counts, { policy: counts.policy })),
  },
  byPolicy(
    'near_limit_decisions',
    'Allowed decisions that left a fifth of the budget or less.',
    ({ nearLimit }) => nearLimit,
  ),
  byPolicy(
    'threshold_crossings',
    "Times that a budget reached one of its policy's thresholds.",
    ({ thresholdsCrossed }) => thresholdsCrossed,
  ),
  byPolicy(
    'lost_leases',
    'Places under a concurrency limit that lapsed while in use.',
    ({ leasesLost }) => leasesLost,
  ),
  single(
    'counter',
    'degraded_decisions',
    'Decisions made without the shared store.',
    ({ withoutStore }) => withoutStore.degraded,
  ),
  single(
    'counter',
    'shed_checks',
    'Checks that the store was up but too busy for.',
    ({ withoutStore }) => withoutStore.shed,
  ),
  single(
    'gauge',
    'waiting_checks',
    'Checks that are waiting for room.',
    ({ limiter }) => limiter.waitingRoom.size,
  ),
  single(
    'gauge',
    'store.up',
    '1 while the store answers, 0 in an outage.',
    ({ limiter }) => +!limiter.ledger.outage,
  ),
  single(
    'gauge',
    'memory.budgets',
    'Budgets held in this process.',
    ({ limiter }) => limiter.ledger.budgetsInMemory,
  ),
  single(
    'gauge',
    'pending_budgets',
    'Budgets whose usage in an outage has not yet reached the store.',
    ({ limiter }) => limiter.ledger.pendingBudgets,
  ),
];

/** The histogram of the shared store's latency. Unlike `METRICS`, it is recorded on each answer, not at a scrape. */
export const STORE_LATENCY = {
  name: 'rate_limit.store.duration',
  description: 'How long the shared store took to answer, queueing included.',
  bucketsSeconds: [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5],
};

function single(
  kind: Metric['kind'],
  name: string,
  description: string,
  read: (counter: DecisionCounter) => number,
): Metric {
  return {
    name: `rate_limit.${name}`,
    description,
    kind,
    labelNames: [],
    read: (counter) => [[read(counter), {}]],
  };
}

function byPolicy(name: string, description: string, read: (counts: PolicyCounts) => number): Metric {
  return {
    name: `rate_limit.${name}`,
    description,
    kind: 'counter',
    labelNames: ['policy'],
    read: ({ policies }) => policies.map((counts) => [read(counts), { policy: counts.policy }]),
  };
}

function byOutcome(
  name: string,
  description: string,
  read: (counter: DecisionCounter) => OutcomeCounts,
): Metric {
  return {
    name: `rate_limit.${name}`,
    description,
    kind: 'counter',
    labelNames: ['outcome'],
    read: (counter) => outcomeSamples(read(counter), {}),
  };
}

function outcomeSamples(
  { allowed, refused, shadowRefused, unavailable }: OutcomeCounts,
  labels: Record<string, string>,
): Sample[] {
  const counts = { allowed, refused, shadow_refused: shadowRefused, unavailable };
  return Object.entries(counts).map(([outcome, count]) => [count, { ...labels, outcome }]);
}
