import { emptyState, expiresAtMs, HOUSEKEEPING_GRACE_MS } from '../../core/state.js';
import type { Codec } from '../optimistic/backend.js';
import type { Document } from './client.js';
import { parseState, serializeState } from '../state-codec.js';

/** The fields of a budget's document that say what it holds. Its `_id` is the budget's digest. */
export interface Budget {
  /** As `serializeState` writes it, unless the document is corrupt. */
  readonly state: unknown;
  /** From this moment on, by the clock that decides, the document no longer affects any decision. */
  readonly purgeAtMs: number;
  /** The last holder whose write reached the document. */
  readonly writtenBy?: unknown;
}

/** A budget with nothing spent, which is also what a missing document stands for. */
export const BLANK: Budget = { state: serializeState(emptyState()), purgeAtMs: 0 };

/** What a remembered budget takes in memory besides its `state`. */
const BUDGET_BYTES = 240;
/** `deleteAt` is indexed. Rounding it up lets most writes leave the index alone. */
const DELETE_GRAIN_MS = 60_000;

export function budgetIn({ state = null, purgeAtMs, writtenBy }: Document): Budget {
  return { state, purgeAtMs: Number(purgeAtMs), writtenBy };
}

/** Budgets as documents. */
export const budgetCodec: Codec<Budget> = {
  encode(_key, budget, stored = BLANK) {
    const state = serializeState(budget);
    return state === stored.state ? undefined : { state, purgeAtMs: expiresAtMs(budget) };
  },
  decode: ({ state }) => parseState(String(state)),
  purgeAtMs: ({ purgeAtMs }) => purgeAtMs,
  bytesOf: ({ state }) => BUDGET_BYTES + String(state).length,
};

/** The `deleteAt` of a document that is needed until this time by the server's clock. The TTL index acts on it. */
export function deleteAtFor(serverMs: number): Date {
  return new Date(Math.ceil((serverMs + HOUSEKEEPING_GRACE_MS) / DELETE_GRAIN_MS) * DELETE_GRAIN_MS);
}
