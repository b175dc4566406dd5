export { DASHBOARD_POLICY } from '../dashboard-policy.js';
export { RateLimitDashboardModule, type RateLimitDashboardOptions } from './dashboard.module.js';
