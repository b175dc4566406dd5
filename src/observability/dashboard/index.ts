export { DASHBOARD_POLICY } from '../dashboard-policy.js';
export type { RateLimitClientFinder } from './client-finder.js';
export {
  type DashboardGuard,
  RateLimitDashboardModule,
  type RateLimitDashboardOptions,
} from './dashboard.module.js';
