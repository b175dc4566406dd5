export { RateLimitModule, type RateLimitModuleAsyncOptions } from './nest/rate-limit.module.js';
export { RateLimit, SkipRateLimit } from './nest/rate-limit.decorator.js';
export { RateLimitGuard } from './nest/rate-limit.guard.js';
export { RateLimitService } from './nest/rate-limit.service.js';
export { RateLimitExceededException, RateLimitUnavailableException } from './nest/exceptions.js';
export type { RateLimitErrorBody } from './http/refusal-body.js';
export type {
  RateLimitModuleOptions,
  RateLimitOptions,
  RateLimitOptionsFactory,
  RateLimitPolicy,
  RateLimits,
} from './nest/options.js';
export * from './limiter/public.js';
