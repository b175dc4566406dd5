export { addRateLimitsToOpenApi } from './add-rate-limits.js';
export type { OpenApiRateLimit } from './limits.js';
