export { addRateLimitsToOpenApi } from './add-rate-limits.js';
export type { OpenApiLimit, OpenApiRateLimit } from './limits.js';
