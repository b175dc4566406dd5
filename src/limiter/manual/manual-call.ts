import type { Limit } from '../../core/policy.js';
import type { Decision } from '../charges/decision.js';

/** A `consume` or `enforce`, as `settle` and `decisionOf` need it. Its fields stay out of a logged request. */
export class ManualCall {
  readonly #limits: readonly Limit[];
  readonly #decision: Decision;
  readonly #wasGivenCost: boolean;

  constructor(limits: readonly Limit[], decision: Decision, wasGivenCost: boolean) {
    this.#limits = limits;
    this.#decision = decision;
    this.#wasGivenCost = wasGivenCost;
  }

  get isManual(): true {
    return true;
  }

  /** The limits that it asked for, including any that skipped the client. */
  get limits(): readonly Limit[] {
    return this.#limits;
  }

  /** Its decision, unless that charged nothing. */
  get decisions(): readonly Decision[] {
    return this.#decision.receipt ? [this.#decision] : [];
  }

  /** Whether its options had a `cost`, which then holds for all its limits. */
  get wasGivenCost(): boolean {
    return this.#wasGivenCost;
  }
}
