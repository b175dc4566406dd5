import { byHeader, type RateLimitPolicy } from 'nestjs-rate-limits';
import { PLANS } from './accounts/accounts.service.js';
import type { ApiRequest } from './accounts/api-key.guard.js';

/** Checked once the key is known to be real, so that made-up keys get no budgets of their own. */
const PER_ACCOUNT: RateLimitPolicy = {
  keyFunction: (req: ApiRequest) => req.account.id,
  afterGuards: true,
  // An account's id is no secret, unlike the API key that `plan` counts by.
  showKeys: true,
};

export const POLICIES: Record<string, RateLimitPolicy> = {
  // At the edge, where it also sees requests for paths that do not exist. Decorators do not reach it.
  flood: {
    maxRequests: 1000,
    windowSeconds: 10,
    strategy: 'tokenBucket',
    skip: (req) => req.url === '/health',
  },
  plan: {
    keyFunction: byHeader('X-API-Key'),
    afterGuards: true,
    maxRequests: (req: ApiRequest) => PLANS[req.account.plan].requestsPerHour,
    windowSeconds: 3600,
  },
  tokens: {
    ...PER_ACCOUNT,
    maxRequests: (req: ApiRequest) => PLANS[req.account.plan].tokensPerMonth,
    period: 'month',
    anchor: (req: ApiRequest) => req.account.subscribedAt,
    thresholds: [0.8],
    message: "Too few of this month's tokens are left to start a completion. See /api/usage.",
  },
  exports: {
    ...PER_ACCOUNT,
    strategy: 'concurrency',
    maxRequests: 2,
    message: 'Two exports are running already.',
  },
};
