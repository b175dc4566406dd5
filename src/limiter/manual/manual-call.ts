import type { Limit } from '../../core/policy.js';
import type { Decision } from '../charges/decision.js';

/**
 * Records a `consume` or `enforce` that was given `{ req }`, so that `settle` and `decisionOf` can find it
 * later. Its fields are `#private`, so they do not appear when the app logs the request.
 */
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

  /** The limits that the call asked for, including any whose `skip` left them out. */
  get limits(): readonly Limit[] {
    return this.#limits;
  }

  /** A list with the call's decision, or an empty one if the call was refused or no limit applied. */
  get decisions(): readonly Decision[] {
    return this.#decision.receipt ? [this.#decision] : [];
  }

  /** Whether the call's options had a `cost`, which replaces the cost of each of its limits. */
  get wasGivenCost(): boolean {
    return this.#wasGivenCost;
  }
}
