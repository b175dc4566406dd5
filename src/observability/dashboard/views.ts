// The JSON that the dashboard's routes answer and its page reads. A client is always its label, never its key.
import type { RateLimitStrategy } from '../../core/strategy.js';

/** A count for each minute of the last hour, oldest first. */
export type Series = Record<'allowed' | 'refused' | 'shadowRefused', number[]>;

/** What the page polls for. */
export interface Overview {
  readonly nowMs: number;
  /** The process that answered. */
  readonly process: string;
  readonly enabled: boolean;
  readonly store: StoreView;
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
  readonly limit: number;
  readonly shadow: boolean;
  readonly count: number;
  readonly remaining: number;
  readonly route: string | undefined;
  readonly atMs: number;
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
  /** Null when a function computes it. */
  readonly maxRequests: number | null;
  readonly windowSeconds: number;
  /** The rest of its terms, in words. */
  readonly terms: readonly string[];
}

export interface RouteView {
  readonly name: string;
  /** The HTTP method, or else the transport. */
  readonly method: string;
  readonly paths: readonly string[];
  readonly limits: readonly LimitView[];
}

/** How a client stands under every limit. */
export interface ClientReport {
  readonly client: string;
  readonly exempt: boolean;
  /** The store is down, and these figures are this process's stand-ins. */
  readonly degraded: boolean;
  readonly budgets: readonly BudgetView[];
}

export interface BudgetView extends LimitView {
  readonly id: string;
  /** The handler, for a `perRoute` budget. */
  readonly route: string | undefined;
  /** Null, like `maxRequests`, when only a request could tell. */
  readonly remaining: number | null;
  readonly spent: number | null;
  /** Above 0 while the client is being refused. */
  readonly retryAfterMs: number;
}
