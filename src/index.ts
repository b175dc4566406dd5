export { RateLimitModule, type RateLimitModuleAsyncOptions } from './nest/rate-limit.module.js';
export { RateLimit, SkipRateLimit } from './nest/rate-limit.decorator.js';
export { RateLimitGuard } from './nest/rate-limit.guard.js';
export { type RateLimitCheckOptions, RateLimitService } from './nest/rate-limit.service.js';
export { byHeader, byIp } from './nest/key-functions.js';
export {
  type RateLimitErrorBody,
  RateLimitExceededException,
  RateLimitUnavailableException,
} from './nest/exceptions.js';
export { RateLimitConfigError, StoreUnavailableError, UnreadableBudgetError } from './core/errors.js';

export type { LimitStatus, RateLimitDecision } from './core/decision.js';
export type { Policy, RequestFunction } from './core/policy.js';
export type { RateLimitStrategy, Rule } from './core/strategy.js';
export type { RateLimitDecisionEvent, RateLimitEvent } from './nest/events.js';
export type { RateLimitClient } from './nest/manual-charges.js';
export type {
  RateLimitModuleOptions,
  RateLimitOptions,
  RateLimitOptionsFactory,
  RateLimitPolicy,
  RateLimits,
} from './nest/options.js';

// For writing a store.
export type {
  Charge,
  CommandKind,
  Outcome,
  RateLimitStore,
  StoreCommand,
  StoreContext,
  StoreResult,
} from './core/store.js';
export { type BudgetState, emptyState, expiresAtMs } from './core/state.js';
export { budgetDigest } from './core/digest.js';
export { applyCommand } from './strategies/apply-command.js';
export { parseState, serializeState } from './stores/state-codec.js';
