// The JSON that the dashboard's routes send and its page reads. Clients appear as addresses or fingerprints, and as
// readable keys only under `showKeys`.
import type { RateLimitStrategy } from '../../core/strategy.js';

/** How a check ended. `unavailable` is a 503, because the store was down and a policy says `'deny'`. */
export type CheckOutcome = 'allowed' | 'refused' | 'shadowRefused' | 'unavailable';

/** A count for each minute of the last hour, oldest first. */
export type Series = Record<CheckOutcome, number[]>;

export type ClientKind = 'address' | 'key';

/** The answer to the page's poll, with everything that it shows except routes and a client's report. */
export interface Overview extends TrafficView {
  readonly nowMs: number;
  /** The host name and pid of the process that answered. */
  readonly process: string;
  /** Whether the figures of other processes are included. With `'failing'`, they are out of date or missing. */
  readonly sharing: 'off' | 'on' | 'failing';
  readonly enabled: boolean;
  readonly store: StoreView;
  readonly blocks: BlockList;
  readonly overrides: OverrideList;
  /** A digest of the list of routes. The page fetches that list again when this changes. */
  readonly routesVersion: string;
}

/** The traffic of the last hour, added up over all processes. */
export interface TrafficView {
  /** How many processes are reporting, and how many others stopped within the last hour. */
  readonly processes: { readonly running: number; readonly stopped: number };
  /** The outcomes of requests. A request is counted once, however many limits applied to it. */
  readonly requests: Series;
  readonly manualChecks: Series;
  /** `degraded` counts checks decided without the store. `shed` counts those of them that it was too busy for. */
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
  /** How many budgets have usage from an outage that has not yet been written to the store. */
  readonly pendingBudgets: number;
  readonly maxKeys: number;
  /** The store's latency in this minute and the previous one, or null if it answered nothing in that time. */
  readonly latency: { readonly meanMs: number; readonly maxMs: number } | null;
  /** The latest outage, or null if there has been none. `endMs` is null while it lasts. */
  readonly outage: { readonly cause: string; readonly startMs: number; readonly endMs: number | null } | null;
}

/**
 * A client that a policy often refused, or left near its limit. `count` is how often, and the other figures are from
 * the latest time.
 */
export interface ClientView {
  readonly client: string;
  readonly policy: string;
  /** The client's maximum, or null if it is unlimited. */
  readonly limit: number | null;
  readonly shadow: boolean;
  readonly count: number;
  readonly remaining: number;
  readonly route: string | undefined;
  readonly atMs: number;
  /** For a client that is a key, the addresses from which its refused requests most often came. */
  readonly addresses: readonly AddressCount[];
}

export interface AddressCount {
  readonly address: string;
  readonly count: number;
}

export interface BlockList {
  readonly clients: readonly BlockedClient[];
  /** False if there are more blocks than the dashboard can track, so that some are not listed. */
  readonly isComplete: boolean;
  /** False if the store did not answer, so that some listed blocks may have been lifted or lengthened. */
  readonly isConfirmed: boolean;
}

export interface BlockedClient {
  readonly client: string;
  readonly blocks: readonly { readonly policy: string; readonly leftMs: number }[];
}

export interface OverrideList {
  /** The names of the policies that can be overridden. */
  readonly policies: readonly string[];
  /** The overrides to show, which may be fewer than `total`. Those that apply to every client come first. */
  readonly listed: readonly OverrideView[];
  readonly total: number;
  /** Set in the answer to a change that may not do what the operator meant, to say why. */
  readonly warning?: string;
}

export interface OverrideView {
  readonly policy: string;
  /** The client's label, or null if the override applies to every client. */
  readonly client: string | null;
  /** The maximum that the override sets, or null for unlimited. */
  readonly maxRequests: number | null;
  /** The time until the override expires, or null if it lasts until it is removed. */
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
  /** The maximum, or null if a function computes it or the limit is `unlimited`. */
  readonly maxRequests: number | null;
  readonly unlimited: boolean;
  /** The length of the window, or null if a function computes it for each request. */
  readonly windowSeconds: number | null;
  /** The calendar period, such as `'month'`, if the limit has one. `windowSeconds` then does not apply. */
  readonly period: string | undefined;
  /** The limit's other settings as short phrases, such as `'per route'`. */
  readonly terms: readonly string[];
}

export interface RouteView {
  readonly name: string;
  /** The HTTP method, or for other handlers the name of the transport, such as `'GraphQL'`. */
  readonly method: string;
  /** The route's full paths, with the global prefix, the module's path and the version. */
  readonly paths: readonly string[];
  readonly limits: readonly LimitView[];
}

/** The result of looking a client up: its budget under every limit, and its recent refusals. */
export interface ClientReport {
  readonly client: string;
  /** What `client` is. `'customer'` means that the app's `clientFinder` found it. */
  readonly kind: ClientKind | 'customer';
  readonly exempt: boolean;
  /** True if the store did not answer, so that these figures are only this process's own counts. */
  readonly degraded: boolean;
  /** True if this process knows the key only by its fingerprint, and so cannot find all of its budgets. */
  readonly partial: boolean;
  readonly budgets: readonly BudgetView[];
  /** The names of the policies whose budgets cannot be found from what the operator typed. */
  readonly unreached: readonly string[];
  /** The client's recent refusals, newest first. */
  readonly refusals: readonly RefusalView[];
  /** Set in the answer to a change that may not do what the operator meant, to say why. */
  readonly warning?: string;
  /** For a client that is a key, the addresses from which its refused requests most often came. */
  readonly addresses: readonly AddressCount[];
}

/**
 * A run of refusals of one client on one route, each within a minute of the previous. `count` is how many, and the
 * other fields describe the last.
 */
export interface RefusalView {
  readonly policy: string;
  readonly route: string | undefined;
  readonly outcome: CheckOutcome;
  readonly atMs: number;
  readonly count: number;
  readonly isBlock: boolean;
  readonly cost: number;
  readonly remaining: number;
  /** The client's maximum, or null if it is unlimited. */
  readonly limit: number | null;
}

/** Describes the calls that would be refused because they cost more than a budget has left, though it is not empty. */
export interface Shortfall {
  /** The lowest cost among those calls. */
  readonly cost: number;
  readonly routes: readonly string[];
  /** True if every known call costs more than is left. */
  readonly isEveryCall: boolean;
}

export interface BudgetView extends LimitView {
  readonly id: string;
  /** The label under which this policy counts the client. It can differ from policy to policy. */
  readonly client: string;
  /**
   * True if nothing shows that the policy has ever counted this client. It may count the same person by another key.
   */
  readonly isUnseen: boolean;
  /** True if `maxRequests` is what a function returned for an earlier request, and so may be out of date. */
  readonly isMaximumRemembered: boolean;
  /** The name of the handler, if the policy is `perRoute`. */
  readonly route: string | undefined;
  /** What is left of the budget, or null if the maximum is unknown or unlimited. */
  readonly remaining: number | null;
  readonly spent: number | null;
  /** When `remaining` next rises or the period ends, in Unix ms. Null if that is not known. */
  readonly resetAtMs: number | null;
  /** How long the client must wait before it is admitted, or 0 if it is not being refused. */
  readonly retryAfterMs: number;
  readonly shortfall: Shortfall | undefined;
  /** How long the client stays blocked, or 0 if it is not blocked. */
  readonly blockedForMs: number;
  /** A sentence that says why blocking this budget would not stop the client. Undefined if a block would work. */
  readonly blockObstacle: string | undefined;
  /** True if blocking this budget stops only those of the client's requests that carry no key. */
  readonly isKeylessOnly: boolean;
  readonly isOverridable: boolean;
  /** The override that sets `maxRequests`, if one does. */
  readonly override: OverrideView | undefined;
}
