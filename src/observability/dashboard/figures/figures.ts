// What a process knows, as JSON that another process can read. A client is its label: a key only under `showKeys`.
import type { PolicyFields } from '../../../core/policy.js';
import type { CheckOutcome, ClientKind, ClientView, RefusalView } from '../views.js';
import type { History } from './minute-counts.js';

export const OUTCOMES: readonly CheckOutcome[] = ['allowed', 'refused', 'shadowRefused', 'unavailable'];

/** The last hour of one process. */
export interface TrafficFigures {
  readonly atMs: number;
  /** It has shut down, and these are its last figures. */
  readonly isFinal?: boolean;
  readonly requests: History<CheckOutcome>;
  readonly manualChecks: History<CheckOutcome>;
  readonly withoutStore: History<'degraded' | 'shed'>;
  readonly policies: readonly PolicyFigures[];
  readonly refused: readonly TopClientFigures[];
  readonly nearLimit: readonly TopClientFigures[];
  readonly maxima: readonly ComputedMaximum[];
  /** A process of an earlier release publishes none. */
  readonly refusals?: readonly SharedRefusal[];
  readonly keys: readonly KeyDigests[];
  readonly manualLimits: readonly ManualLimit[];
}

export interface PolicyFigures {
  readonly policy: string;
  readonly checks: History<CheckOutcome>;
  /** Under a `keyFunction`, that means that some requests have no key. */
  readonly hasCountedAddress: boolean;
  /** The only client that can have made most of the recent checks, and the least that it made. */
  readonly leader: { readonly client: string; readonly checks: number } | undefined;
}

/** A client that was often refused, or near its limit. */
export interface TopClientFigures extends Omit<ClientView, 'count'> {
  /** How often, newest slot first. */
  readonly slots: readonly number[];
}

/** The maximum that a function last gave a client. `client` is the start of its digest. Null is no limit. */
export type ComputedMaximum = readonly [policy: string, client: string, maximum: number | null, atMs: number];

/** `client` is the start of the client's digest. */
export type SharedRefusal = RefusalView & { readonly client: string };

/** The names under which the store has a key's budgets, by which a process that never saw it can reach them. */
export interface KeyDigests {
  readonly label: string;
  readonly client: string;
  readonly byScope: Readonly<Record<string, string>>;
}

/** A limit that is written in a manual check, of which only the processes that ran that check know. */
export interface ManualLimit {
  readonly name: string;
  readonly scope: string;
  /** The kinds of client that those checks have named. */
  readonly kinds: readonly ClientKind[];
  /** Those that are plain values, and not the default. */
  readonly fields: Partial<PolicyFields>;
  /** Those that are functions. */
  readonly computed: readonly string[];
  /** The HTTP routes whose requests have made those checks. */
  readonly routes?: readonly string[];
}

/** The blocks that one process has made or met. They are kept apart, because they can outlast its traffic. */
export interface BlockFigures {
  readonly blocks: readonly KnownBlock[];
  /** When the last of the blocks that there was no room for ends. */
  readonly incompleteUntilMs: number;
  readonly keys: readonly KeyDigests[];
  readonly manualLimits: readonly ManualLimit[];
}

/** It may have been lifted or lengthened since: only the store can tell. */
export interface KnownBlock {
  /** An address or a fingerprint. */
  readonly client: string;
  /** The label to show in its place, under `showKeys`. */
  readonly shown?: string;
  readonly scope: string;
  readonly endsAtMs: number;
}
