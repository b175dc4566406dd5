// The JSON that the dashboard's routes answer and its page reads. A client is its label: a key only under `showKeys`.
import type { RateLimitStrategy } from '../../core/strategy.js';

/** How a check ended. `unavailable` is a 503, because the store was down and a policy says `'deny'`. */
export type CheckOutcome = 'allowed' | 'refused' | 'shadowRefused' | 'unavailable';

/** A count for each minute of the last hour, oldest first. */
export type Series = Record<CheckOutcome, number[]>;

export type ClientKind = 'address' | 'key';

/** What the page polls for. */
export interface Overview extends TrafficView {
  readonly nowMs: number;
  /** The process that answered. */
  readonly process: string;
  /** Whether the figures of other processes are included. `'failing'`: as they were last read, if ever. */
  readonly sharing: 'off' | 'on' | 'failing';
  readonly enabled: boolean;
  readonly store: StoreView;
  readonly blocks: BlockList;
  readonly overrides: OverrideList;
  /** Changes whenever the list of routes does. */
  readonly routesVersion: string;
}

/** The last hour, added up over processes. */
export interface TrafficView {
  /** How many are reporting, and how many others did within the hour. */
  readonly processes: { readonly running: number; readonly stopped: number };
  /** Each request once, however many limits it met. */
  readonly requests: Series;
  readonly manualChecks: Series;
  /** Checks decided without the store, and the part of those that it was too busy for. */
  readonly degraded: number;
  readonly shed: number;
  readonly policies: readonly PolicySeries[];
  readonly refused: readonly ClientView[];
  readonly nearLimit: readonly ClientView[];
  readonly crowded: readonly Crowding[];
}

export interface PolicySeries extends Series {
  readonly policy: string;
}

/** The health of the store, as the process that answered sees it. */
export interface StoreView {
  readonly shared: boolean;
  readonly up: boolean;
  readonly budgetsInMemory: number;
  /** Budgets whose usage in an outage has not yet reached the store. */
  readonly pendingBudgets: number;
  readonly maxKeys: number;
  /** Over this minute and the last. Null if the store was not asked. */
  readonly latency: { readonly meanMs: number; readonly maxMs: number } | null;
  /** The latest outage, which has no end while it lasts. */
  readonly outage: { readonly cause: string; readonly startMs: number; readonly endMs: number | null } | null;
}

/** A client that a policy often refused, or left near its limit. All but `count` is from the last time. */
export interface ClientView {
  readonly client: string;
  readonly policy: string;
  /** Null for no limit. */
  readonly limit: number | null;
  readonly shadow: boolean;
  readonly count: number;
  readonly remaining: number;
  readonly route: string | undefined;
  readonly atMs: number;
  /** For a refused key, where those requests most often came from. */
  readonly addresses: readonly AddressCount[];
}

export interface AddressCount {
  readonly address: string;
  readonly count: number;
}

export interface BlockList {
  readonly clients: readonly BlockedClient[];
  /** False if there were more blocks than are tracked. */
  readonly isComplete: boolean;
  /** False if the store did not answer, so that some may have been lifted or lengthened. */
  readonly isConfirmed: boolean;
}

export interface BlockedClient {
  readonly client: string;
  readonly blocks: readonly { readonly policy: string; readonly leftMs: number }[];
}

export interface OverrideList {
  /** The policies that can be overridden. */
  readonly policies: readonly string[];
  /** Those for every client come first. */
  readonly listed: readonly OverrideView[];
  readonly total: number;
  /** In the answer to a change, why it may not do what the operator meant. */
  readonly warning?: string;
}

export interface OverrideView {
  readonly policy: string;
  /** Null for every client. */
  readonly client: string | null;
  /** Null for no limit. */
  readonly maxRequests: number | null;
  /** Null until it is removed. */
  readonly leftMs: number | null;
  readonly reason: string | null;
}

/** A client that made most of a policy's recent requests. */
export interface Crowding {
  readonly policy: string;
  readonly client: string;
  readonly share: number;
  readonly kind: 'key' | 'privateAddress' | 'publicAddress';
}

export interface LimitView {
  readonly policy: string;
  readonly strategy: RateLimitStrategy;
  /** Null when a function computes it, or it is `unlimited`. */
  readonly maxRequests: number | null;
  readonly unlimited: boolean;
  /** Null when it is computed for each request. */
  readonly windowSeconds: number | null;
  /** A calendar's period, such as `'month'`, which then counts in place of `windowSeconds`. */
  readonly period: string | undefined;
  /** The rest of its terms, in words. */
  readonly terms: readonly string[];
}

export interface RouteView {
  readonly name: string;
  /** The HTTP method, or else the transport. */
  readonly method: string;
  /** As clients call them: with the global prefix, the module's path and the version. */
  readonly paths: readonly string[];
  readonly limits: readonly LimitView[];
}

/** How a client stands under every limit. */
export interface ClientReport {
  readonly client: string;
  /** A `customer` is one that the app's `clientFinder` found. */
  readonly kind: ClientKind | 'customer';
  readonly exempt: boolean;
  /** The store is down, and these figures are this process's stand-ins. */
  readonly degraded: boolean;
  /** This process knows the key only by its fingerprint, so it cannot reach all its budgets. */
  readonly partial: boolean;
  readonly budgets: readonly BudgetView[];
  /** The policies whose budgets cannot be found from what was typed. */
  readonly unreached: readonly string[];
  /** Newest first. */
  readonly refusals: readonly RefusalView[];
  /** In the answer to a change, why it may not do what the operator meant. */
  readonly warning?: string;
  /** For a key, where its refused requests most often came from. */
  readonly addresses: readonly AddressCount[];
}

/** Refusals of one client on one route, each within a minute of the one before. All but `count` is the last one's. */
export interface RefusalView {
  readonly policy: string;
  readonly route: string | undefined;
  readonly outcome: CheckOutcome;
  readonly atMs: number;
  readonly count: number;
  readonly isBlock: boolean;
  readonly cost: number;
  readonly remaining: number;
  /** Null for no limit. */
  readonly limit: number | null;
}

/** Calls that cost more than a budget has left, though it is not empty. */
export interface Shortfall {
  /** The least that one of them costs. */
  readonly cost: number;
  readonly routes: readonly string[];
  /** Whether no call is known that would fit. */
  readonly isEveryCall: boolean;
}

export interface BudgetView extends LimitView {
  readonly id: string;
  /** The label of the client that this policy counts. */
  readonly client: string;
  /** Nothing shows that the policy has counted this client. It may count the customer by another key. */
  readonly isUnseen: boolean;
  /** `maxRequests` is what a function returned for an earlier request, and may have changed. */
  readonly isMaximumRemembered: boolean;
  /** The handler, for a `perRoute` budget. */
  readonly route: string | undefined;
  /** Null, like `maxRequests`, when only a request could tell. */
  readonly remaining: number | null;
  readonly spent: number | null;
  /** Unix ms: when `remaining` next rises, or the period ends. Null if that is not known. */
  readonly resetAtMs: number | null;
  /** Above 0 while the client is being refused. */
  readonly retryAfterMs: number;
  readonly shortfall: Shortfall | undefined;
  /** Above 0 while it is blocked. */
  readonly blockedForMs: number;
  /** Why a block here would not stop this client, if it would not. */
  readonly blockObstacle: string | undefined;
  /** Whether a block here stops only those of the client's requests that carry no key. */
  readonly isKeylessOnly: boolean;
  readonly isOverridable: boolean;
  /** The override that sets `maxRequests`, if one does. */
  readonly override: OverrideView | undefined;
}
