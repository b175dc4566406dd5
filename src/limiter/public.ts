// What both the root entry point and `nestjs-rate-limits/limiter` export.
export { byHeader, byIp } from './clients/key-functions.js';
export { CommandSkippedError, RateLimitConfigError, type SkipReason } from '../core/errors.js';
export { StoreUnavailableError, UnreadableBudgetError } from '../core/errors.js';

export type { ByPolicy, RateLimitPolicyName, RateLimitRequest, RateLimitTypes } from '../core/app-types.js';
export type { Period } from '../core/calendar.js';
export type { LimitStatus, RateLimitDecision } from '../core/decision.js';
export type { CountFunction, Policy, RequestFunction, RequestOutcome } from '../core/policy-options.js';
export type { RateLimitStrategy, Rule } from '../core/strategy.js';
export type { ManualChecks } from './manual/manual-checks.js';
export type { LimitOptions, Limits, RateLimitCheckOptions, RateLimitClient, RateLimitId } from './options.js';
export type { RateLimiterOptions, RateLimitStatus } from './options.js';
export type { RateLimitOverride, RateLimitOverrideOptions } from './overrides/override.js';
export type { RateLimitDecisionEvent, RateLimitEvent } from './reporting/subscriptions.js';
export type { RateLimitLeaseLostEvent, RateLimitThresholdEvent } from './reporting/subscriptions.js';

// The exports below are for writing a custom store.
export type { RecordCollection, RecordStore, StoredRecord } from '../core/records.js';
export type { Charge, CommandKind, Outcome, RateLimitStore } from '../core/store.js';
export {
  STORE_FEATURES,
  type StoreCommand,
  type StoreContext,
  type StoreFeature,
  type StoreResult,
} from '../core/store.js';
export { type BudgetState, emptyState, expiresAtMs, type Strikes } from '../core/state.js';
export { budgetDigest } from '../core/digest.js';
export { applyCommand } from '../strategies/apply-command.js';
export { parseState, serializeState } from '../stores/state-codec.js';
