import type { RecordStore } from './records.js';
import type { Rule } from './strategy.js';

/** One client's budget under one limit, and what a command asks of it. */
export interface Charge extends Rule {
  /** A text made of the limit's name, strategy and window. Together with `client`, it identifies the budget. */
  readonly scope: string;
  /** Names the client. It may be a secret: store only a digest, such as `budgetDigest(charge)`. */
  readonly client: string;
  /** Whole units to spend, test for or give back. */
  readonly cost: number;
  /**
   * For `consume`, how long a first refusal blocks the client, or 0 for no block. For `block`, the block's
   * length.
   */
  readonly blockMs: number;
  /**
   * Marks a dry-run limit. Its cost is counted if it fits, but if it does not, the other charges are still
   * admitted.
   */
  readonly shadow: boolean;
  /**
   * When the cost stops counting. A `refund` has the `lapsesAtMs` of the outcome that it undoes, so that the
   * store can find that cost. A `spend` has one if its cost was admitted earlier, during an outage. Otherwise
   * it is 0.
   */
  readonly lapsesAtMs: number;
  /**
   * For a `spend` on a sliding log: asks the store to insert the cost so that it lapses at `lapsesAtMs`, even
   * if newer entries lapse later. A store that ignores this counts the cost until its newest entry lapses.
   */
  readonly keepsItsTime?: boolean;
  /**
   * With the feature `blockSteps`: the lengths of the client's first, second and later blocks. If `blockMs` is
   * 0, no block starts, whatever this holds.
   */
  readonly blockStepsMs?: readonly number[];
  /**
   * Asks the store to empty the sliding log when a block ends, as @nestjs/throttler does. Only the
   * `./throttler` entry point sets it. A store that ignores it refuses the client until the window has room.
   */
  readonly resetsAfterBlock?: boolean;
  /** With the feature `concurrency`: the id, from 1 to 2^48, of the place to take, renew or give back. */
  readonly leaseId?: number;
  /**
   * The digests of the client and of the budget. The dashboard sets them when it acts on a key that only
   * another process has seen. `client` is then a placeholder, so use `budgetDigest` to find the budget. Only a
   * store with `records` receives this field.
   */
  readonly digests?: { readonly client: string; readonly budget: string };
}

/** The commands of a store. It receives `spend`, `unblock` and `renew` only if it declares the feature for each. */
export type CommandKind = 'consume' | 'peek' | 'refund' | 'reset' | 'block' | 'spend' | 'unblock' | 'renew';

/** Facts about a kind of command, for code that queues or routes commands without applying them. */
export interface CommandTraits {
  /** Whether the command's result has an outcome for each charge. */
  readonly hasOutcomes: boolean;
  /** Whether the command can change a budget. */
  readonly writes: boolean;
  /** Whether the command needs the stored state. One that does not, `reset`, also works on a corrupt budget. */
  readonly reads: boolean;
  /** The feature that a store must declare to receive this command. Undefined if every store supports it. */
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
  /**
   * The time by the app's `clock` option. If it is undefined, the store reads its own clock after taking its
   * locks.
   */
  readonly nowMs: number | undefined;
  /** Turns true when the caller has stopped waiting. A command not yet applied must then be dropped. */
  abandoned: boolean;
}

/** The state of one budget after a command. Times are Unix ms, and 0 when they do not apply. */
export interface Outcome {
  /** Whether this budget alone would admit the cost. For `renew`, whether the place is still held. */
  readonly fits: boolean;
  /** Whole units left. */
  readonly remaining: number;
  /** When `remaining` can next rise: the end of a block, or else when a spent unit comes back. */
  readonly risesAtMs: number;
  /**
   * For a refused cost, the earliest time at which it will fit. If it can never fit, this is the end of any
   * block.
   */
  readonly retryAtMs: number;
  /** When what was just spent stops counting, and can no longer be refunded. */
  readonly lapsesAtMs: number;
  /** With the feature `usage`: the units that count against the maximum. They can exceed the maximum. */
  readonly used?: number;
}

/** A store's answer to a command. */
export interface StoreResult {
  /** The time at which the command was applied. */
  readonly nowMs: number;
  /**
   * An outcome for each charge of a `consume`, `peek`, `spend` or `renew`, in order. It is empty for other
   * commands.
   */
  readonly outcomes: readonly Outcome[];
}

/** What the limiter tells a store about the app. */
export interface StoreContext {
  /** The app's `clock` option, if it is set. The store must then use it to decide which budgets have expired. */
  readonly clock: (() => number) | undefined;
  /** The app's `storeTimeoutMs`, which is the longest that the limiter waits for a command. */
  readonly timeoutMs: number;
  /** Logs a problem that does not make any command fail, such as a failed purge of expired budgets. */
  readonly warn: (message: string) => void;
  /** Logs a problem that has lost stored budgets, such as a dropped table. */
  readonly error?: (message: string) => void;
}

/** The context that a store uses if its `open` is never called. */
export const DEFAULT_CONTEXT: StoreContext = { clock: undefined, timeoutMs: 1000, warn: () => undefined };

/** The optional features that a store can declare, beyond the three strategies and five commands that all have. */
export const STORE_FEATURES = [
  'usage',
  'spend',
  'unblock',
  'resolution',
  'calendar',
  'concurrency',
  'blockSteps',
] as const;

/** The name of an optional feature that a store can declare in `features`. */
export type StoreFeature = (typeof STORE_FEATURES)[number];

/** Keeps budgets where every node can reach them. The limiter supplies deadlines and failure handling. */
export interface RateLimitStore {
  /** The optional features that this store supports. The limiter never sends it a command that needs another. */
  readonly features?: readonly StoreFeature[];
  /**
   * The longest sliding log that this store handles quickly. Set it if the store rewrites the whole log on each
   * check. Start-up then warns of any limit whose log can be longer.
   */
  readonly longestQuickLog?: number;
  /** Storage for overrides and for the dashboard's shared figures, if this store supports them. */
  readonly records?: RecordStore;
  /**
   * Prepares the store. It is called once at start-up, outside any request, so create timers here. Rejecting
   * with a `RateLimitConfigError` fails start-up. Any other rejection counts as an outage, and `execute` must
   * work once that is over.
   */
  open?(context: StoreContext): Promise<void>;
  /** Applies a command atomically, and resolves only once its effect is recorded. */
  execute(command: StoreCommand): Promise<StoreResult>;
  /** Finishes work in flight and stops timers. Connections that the user brought stay open. */
  close?(): Promise<void>;
}
