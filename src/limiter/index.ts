export { createRateLimiter, type RateLimiter, RateLimitError } from './rate-limiter.js';
export * from './public.js';
