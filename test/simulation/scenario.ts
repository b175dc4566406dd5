import { type Fault, FAULTS } from './store.js';

const YEAR_SECONDS = 365 * 86_400;

/** The limits that a scenario picks from. Those of a year give nothing back during a run. */
const LIMITS = {
  shortFixed: { windowSeconds: 2 },
  longFixed: { windowSeconds: YEAR_SECONDS },
  daily: { period: 'day' },
  shortLog: { strategy: 'slidingWindow', windowSeconds: 3 },
  coarseLog: { strategy: 'slidingWindow', windowSeconds: 4, resolutionSeconds: 0.5 },
  longLog: { strategy: 'slidingWindow', windowSeconds: 600 },
  quickBucket: { strategy: 'tokenBucket', windowSeconds: 4 },
  slowBucket: { strategy: 'tokenBucket', windowSeconds: YEAR_SECONDS },
  places: { strategy: 'concurrency', leaseSeconds: 1.5 },
};

export type Step = { process: number } & (
  | { do: 'consume'; client: string; policies: string[]; cost: number; times: number; maxWaitMs: number }
  /** `pick` counts back from the latest admitted call. */
  | { do: 'refund' | 'release'; pick: number }
  | { do: 'settle'; pick: number; cost: number }
  | { do: 'peek' | 'reset' | 'block' | 'unblock'; client: string; policy: string }
  | { do: 'override'; client: string; policy: string; maxRequests: number | undefined }
  /** The fault meets the next `count` commands of the process, or only those of its write-back. */
  | { do: 'fault'; fault: Fault; count: number; hitsCallers: boolean }
  | { do: 'flush' }
  | { do: 'pass'; ms: number }
);

export interface Scenario {
  processes: number;
  hasAppClock: boolean;
  latencyMs: number;
  policies: Record<string, any>;
  steps: Step[];
  /** How the store gets what it is owed, once it is healthy for good. */
  ending: 'flush' | 'close' | 'wait';
}

export function scenarioOf(seed: number, { prefetches = true } = {}): Scenario {
  let state = Math.imul(seed, 0x9e3779b1) ^ 0x2545f491;
  const below = (bound: number) => {
    state = (state + 0x6d2b79f5) | 0;
    const mixed = Math.imul(state ^ (state >>> 16), 0x45d9f3b);
    return (Math.imul(mixed ^ (mixed >>> 16), 0x45d9f3b) >>> 8) % bound;
  };
  const pick = <T>(...choices: T[]): T => choices[below(choices.length)];
  const some = <T>(most: number, choices: T[]): T[] => [
    ...new Set(Array.from({ length: 1 + below(most) }, () => pick(...choices))),
  ];

  const isBusy = prefetches && below(6) === 0;
  const policyOf = (name: string) => {
    const isPrefetched = isBusy && name !== 'places' && below(4) > 0;
    return {
      ...LIMITS[name],
      maxRequests: isBusy ? pick(60, 150, 400) : pick(2, 3, 5, 8, 30),
      onStoreError: pick('local', 'local', 'local', 'local', 'deny', isPrefetched ? 'local' : 'allow'),
      ...(below(8) === 0 && { blockSeconds: pick(0.3, 5) }),
      ...(below(12) === 0 && { shadow: true }),
      ...(isPrefetched && { prefetch: pick(4, 10, 25) }),
    };
  };
  const names = some(3, Object.keys(LIMITS));
  const policies = Object.fromEntries(names.map((name) => [name, policyOf(name)]));
  const processes = pick(1, 1, 2, 2, 3, 4);
  // Each scenario leaves some things out. With all of them in every one, no count could be checked exactly.
  const faults = isBusy && below(2) ? [] : some(3, Object.keys(FAULTS) as Fault[]);
  const hasOperator = below(4) === 0;
  const sparesCallers = below(2) === 0;

  const stepOf = (): Step => {
    const process = below(processes);
    const client = pick('a', 'a', 'a', 'b');
    const policy = pick(...names);
    // Prefetch needs a run of calls with time for the store to answer between them.
    const roll = isBusy && below(2) ? pick(0, 0, 99) : below(100);
    if (roll < 36) {
      const [cost, times] = [pick(1, 1, 1, 2, 3), isBusy ? pick(1, 2, 3, 6) : pick(1, 1, 1, 3)];
      const maxWaitMs = below(15) === 0 ? 500 : 0;
      return { process, do: 'consume', client, policies: some(3, names), cost, times, maxWaitMs };
    }
    if (roll < 50) return { process, do: pick('refund', 'refund', 'release'), pick: below(4) };
    if (roll < 57) return { process, do: 'settle', pick: below(4), cost: pick(0, 1, 2, 5) };
    if (roll < 59) return { process, do: 'peek', client, policy };
    if (roll < 61) return { process, do: 'flush' };
    if (roll < 76 && faults.length > 0) {
      const fault = pick<Fault>('healthy', pick('shutPort', 'overload'), pick(...faults), pick(...faults));
      const hitsCallers = !sparesCallers || FAULTS[fault].isCertain === true;
      return { process, do: 'fault', fault, count: pick(1, 2, 5, Infinity), hitsCallers };
    }
    if (roll < 82 && hasOperator) {
      const action = pick('reset', 'block', 'unblock', 'override');
      return { process, do: action, client, policy, maxRequests: pick(undefined, 1, 4, 100) };
    }
    return { process, do: 'pass', ms: isBusy && below(5) ? 20 : pick(0, 0, 3, 20, 60, 220, 500, 1300) };
  };

  return {
    processes,
    hasAppClock: below(2) === 0,
    latencyMs: pick(0, 0, 1, 8),
    policies,
    steps: Array.from({ length: (isBusy ? 30 : 8) + below(32) }, stepOf),
    ending: pick('flush', 'flush', 'close', 'wait'),
  };
}
