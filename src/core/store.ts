import type { RecordStore } from './records.js';
import type { Rule } from './strategy.js';

/** One client's budget under one limit, and what a command asks of it. */
export interface Charge extends Rule {
  /** Names the limit, its strategy and its window. With `client`, it identifies the budget. */
  readonly scope: string;
  /** Names the client. It may be a secret: store only a digest, such as `budgetDigest(charge)`. */
  readonly client: string;
  /** Whole units to spend, test for or give back. */
  readonly cost: number;
  /** For `consume`, how long a first refusal locks the client out (0: not at all). For `block`, how long. */
  readonly blockMs: number;
  /** A shadow charge is counted when it fits, and never refuses the command. */
  readonly shadow: boolean;
  /**
   * For `refund`, the `lapsesAtMs` of the outcome being undone. For a `spend` of what was admitted during
   * an outage, when that stops counting. Otherwise 0.
   */
  readonly lapsesAtMs: number;
  /**
   * For a `spend` with a `lapsesAtMs`, on a sliding log: the cost goes in at that time, even before newer entries.
   * A store that ignores this counts it for as long as its newest entry.
   */
  readonly keepsItsTime?: boolean;
  /** Feature `blockSteps`: the lengths of successive blocks. A `blockMs` of 0 still starts none. */
  readonly blockStepsMs?: readonly number[];
  /**
   * Sent by `./throttler`, with a sliding window: the end of a block also empties the log. A store that ignores
   * this refuses the client until the window has room.
   */
  readonly resetsAfterBlock?: boolean;
  /** Feature `concurrency`: names the place that is taken, renewed or given back. From 1 to 2^48. */
  readonly leaseId?: number;
  /**
   * Set when the dashboard acts on a key that only another process has seen. `client` is then a stand-in, and
   * `budgetDigest` gives the real budget. Only a store with `records` is sent it.
   */
  readonly digests?: { readonly client: string; readonly budget: string };
}

/** What a store can be asked to do. The last three are sent only to one that declares their feature. */
export type CommandKind = 'consume' | 'peek' | 'refund' | 'reset' | 'block' | 'spend' | 'unblock' | 'renew';

/** What a kind of command is like, for code that carries commands and does not apply them. */
export interface CommandTraits {
  /** Its result has an outcome for each charge. */
  readonly hasOutcomes: boolean;
  /** It can change a budget. */
  readonly writes: boolean;
  /** What it does depends on what was stored. One that does not can heal an unreadable budget. */
  readonly reads: boolean;
  /** What a store must declare to be sent it. */
  readonly feature: StoreFeature | undefined;
}

export const COMMANDS: Readonly<Record<CommandKind, CommandTraits>> = {
  consume: { hasOutcomes: true, writes: true, reads: true, feature: undefined },
  peek: { hasOutcomes: true, writes: false, reads: true, feature: undefined },
  refund: { hasOutcomes: false, writes: true, reads: true, feature: undefined },
  reset: { hasOutcomes: false, writes: true, reads: false, feature: undefined },
  block: { hasOutcomes: false, writes: true, reads: true, feature: undefined },
  spend: { hasOutcomes: true, writes: true, reads: true, feature: 'spend' },
  unblock: { hasOutcomes: false, writes: true, reads: true, feature: 'unblock' },
  renew: { hasOutcomes: true, writes: true, reads: true, feature: 'concurrency' },
};

/** One atomic step on 1 to 16 distinct budgets. */
export interface StoreCommand {
  readonly kind: CommandKind;
  readonly charges: readonly Charge[];
  /** The time by the app's `clock`. When undefined, the store reads its own after locking. */
  readonly nowMs: number | undefined;
  /** Turns true when the caller has stopped waiting. A command not yet applied must then be dropped. */
  abandoned: boolean;
}

/** How one budget stands after a command. Times are Unix ms, and 0 when they do not apply. */
export interface Outcome {
  /** Whether this budget alone would admit the cost. For `renew`, whether the place is still held. */
  readonly fits: boolean;
  /** Whole units left. */
  readonly remaining: number;
  /** When `remaining` can next rise: the end of a block, or else when a spent unit comes back. */
  readonly risesAtMs: number;
  /** When a cost that does not fit will. For one that never can, only the end of any block. */
  readonly retryAtMs: number;
  /** When what was just spent stops counting, and can no longer be refunded. */
  readonly lapsesAtMs: number;
  /** Feature `usage`: the units that count against the maximum, which they can exceed. */
  readonly used?: number;
}

/** A store's answer to a command. */
export interface StoreResult {
  /** The time at which the command was applied. */
  readonly nowMs: number;
  /** One for each charge of a `consume`, `peek`, `spend` or `renew`, in order. Otherwise empty. */
  readonly outcomes: readonly Outcome[];
}

/** What the limiter tells a store about the app. */
export interface StoreContext {
  /** The app's `clock`, if it has one. Housekeeping must then judge expiry by it. */
  readonly clock: (() => number) | undefined;
  /** The app's `storeTimeoutMs`: nobody waits longer for a command. */
  readonly timeoutMs: number;
  /** Logs trouble that no command reports, such as a failed purge. */
  readonly warn: (message: string) => void;
  /** Logs trouble that has lost budgets, such as a dropped table. */
  readonly error?: (message: string) => void;
}

/** For a store that is used without `open`. */
export const DEFAULT_CONTEXT: StoreContext = { clock: undefined, timeoutMs: 1000, warn: () => undefined };

/** What a store can offer beyond the three strategies and the five basic commands. */
export const STORE_FEATURES = [
  'usage',
  'spend',
  'unblock',
  'resolution',
  'calendar',
  'concurrency',
  'blockSteps',
] as const;

/** Something that a store can offer beyond the basic interface. */
export type StoreFeature = (typeof STORE_FEATURES)[number];

/** Keeps budgets where every node can reach them. The limiter supplies deadlines and failure handling. */
export interface RateLimitStore {
  /** What it offers beyond the basic interface. It is never sent a command that needs more. */
  readonly features?: readonly StoreFeature[];
  /** For a store that rewrites a sliding log whole. Start-up warns of a limit whose log can be longer. */
  readonly longestQuickLog?: number;
  /** Where it keeps overrides and the dashboard's shared figures. */
  readonly records?: RecordStore;
  /**
   * Called once at start-up, outside any request: the place to create timers. A `RateLimitConfigError`
   * fails start-up. Any other rejection is an outage, and `execute` must still work once that is over.
   */
  open?(context: StoreContext): Promise<void>;
  /** Applies a command atomically, and resolves only once its effect is recorded. */
  execute(command: StoreCommand): Promise<StoreResult>;
  /** Finishes work in flight and stops timers. Connections that the user brought stay open. */
  close?(): Promise<void>;
}
