import { emptyState, expiresAtMs, HOUSEKEEPING_GRACE_MS } from '../../core/state.js';
import type { Codec } from '../optimistic/backend.js';
import type { Document } from './client.js';
import { parseState, serializeState } from '../state-codec.js';

/** The fields of a MongoDB document that hold a budget. The document's `_id` is the budget's digest. */
export interface Budget {
  /** The text that `serializeState` wrote. It can be anything if the document is corrupt. */
  readonly state: unknown;
  /** The time from which the document no longer affects any decision, by the app's clock if it has one. */
  readonly purgeAtMs: number;
  /** The id of the last hold under which the document was written. It shows whether an unconfirmed write arrived. */
  readonly writtenBy?: unknown;
}

/** A budget with nothing spent, which is also what a missing document stands for. */
export const BLANK: Budget = { state: serializeState(emptyState()), purgeAtMs: 0 };

/** About how many bytes a cached budget takes besides its `state`. */
const BUDGET_BYTES = 240;
/** `deleteAt` is rounded up to a multiple of this, so that most writes do not have to update its index. */
const DELETE_GRAIN_MS = 60_000;

export function budgetIn({ state = null, purgeAtMs, writtenBy }: Document): Budget {
  return { state, purgeAtMs: Number(purgeAtMs), writtenBy };
}

/** Converts between a budget's state and its document. */
export const budgetCodec: Codec<Budget> = {
  encode(_key, budget, stored = BLANK) {
    const state = serializeState(budget);
    return state === stored.state ? undefined : { state, purgeAtMs: expiresAtMs(budget) };
  },
  decode: ({ state }) => parseState(String(state)),
  purgeAtMs: ({ purgeAtMs }) => purgeAtMs,
  bytesOf: ({ state }) => BUDGET_BYTES + String(state).length,
};

/** Returns the `deleteAt` for a document that is needed until `serverMs`. The TTL index deletes it after that date. */
export function deleteAtFor(serverMs: number): Date {
  return new Date(Math.ceil((serverMs + HOUSEKEEPING_GRACE_MS) / DELETE_GRAIN_MS) * DELETE_GRAIN_MS);
}
