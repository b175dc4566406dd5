// The figures that a process shares with the others, as JSON. Clients appear as addresses or fingerprints, and as
// readable keys only under `showKeys`.
import type { PolicyFields } from '../../../core/policy.js';
import type { CheckOutcome, ClientKind, ClientView, RefusalView } from '../views.js';
import type { History } from './minute-counts.js';

export const OUTCOMES: readonly CheckOutcome[] = ['allowed', 'refused', 'shadowRefused', 'unavailable'];

/** The traffic that one process saw in the last hour. */
export interface TrafficFigures {
  readonly atMs: number;
  /** True if the process has shut down, and these are its last figures. */
  readonly isFinal?: boolean;
  readonly requests: History<CheckOutcome>;
  readonly manualChecks: History<CheckOutcome>;
  readonly withoutStore: History<'degraded' | 'shed'>;
  readonly policies: readonly PolicyFigures[];
  readonly refused: readonly TopClientFigures[];
  readonly nearLimit: readonly TopClientFigures[];
  readonly maxima: readonly ComputedMaximum[];
  /** The latest refusals. This is missing in figures that an earlier release published. */
  readonly refusals?: readonly SharedRefusal[];
  readonly keys: readonly KeyDigests[];
  readonly manualLimits: readonly ManualLimit[];
}

export interface PolicyFigures {
  readonly policy: string;
  readonly checks: History<CheckOutcome>;
  /** Whether the policy has counted any client by address. If it has a `keyFunction`, some requests gave no key. */
  readonly hasCountedAddress: boolean;
  /** The only client that may have made over half of the recent checks, and a lower bound on how many it made. */
  readonly leader: { readonly client: string; readonly checks: number } | undefined;
}

/** The shared figures of a client that was often refused, or near its limit. */
export interface TopClientFigures extends Omit<ClientView, 'count'> {
  /** How often that happened in each time slot of the last hour, newest first. */
  readonly slots: readonly number[];
}

/**
 * The maximum that a `maxRequests` function last returned for a client, or null for no limit. `client` is the start of
 * the client's digest.
 */
export type ComputedMaximum = readonly [policy: string, client: string, maximum: number | null, atMs: number];

/** A refusal as it is shared with other processes. `client` is the start of the refused client's digest. */
export type SharedRefusal = RefusalView & { readonly client: string };

/** The digests under which the store has one key's budgets. They let a process that never saw the key find them. */
export interface KeyDigests {
  readonly label: string;
  readonly client: string;
  readonly byScope: Readonly<Record<string, string>>;
}

/** Describes a limit that is defined in a manual check, so that processes which never ran that check can show it. */
export interface ManualLimit {
  readonly name: string;
  readonly scope: string;
  /** Whether those checks have counted addresses, keys or both. */
  readonly kinds: readonly ClientKind[];
  /** The policy's fields that are plain values and differ from the default. */
  readonly fields: Partial<PolicyFields>;
  /** The names of the policy's fields that are functions. */
  readonly computed: readonly string[];
  /** The HTTP routes during whose requests this limit was checked. */
  readonly routes?: readonly string[];
}

/** The blocks that one process knows of. They are stored apart from its traffic, because they can last much longer. */
export interface BlockFigures {
  readonly blocks: readonly KnownBlock[];
  /** Until this time, `blocks` is incomplete: it is the latest end of a block that had to be left out. */
  readonly incompleteUntilMs: number;
  readonly keys: readonly KeyDigests[];
  readonly manualLimits: readonly ManualLimit[];
}

/** A block as one process last saw it. It may since have been lifted or lengthened in the store. */
export interface KnownBlock {
  /** The blocked client's address or fingerprint. */
  readonly client: string;
  /** The readable key to show instead of `client`, if the policy has `showKeys`. */
  readonly shown?: string;
  readonly scope: string;
  readonly endsAtMs: number;
}
