export { DASHBOARD_POLICY } from '../dashboard-policy.js';
export {
  type DashboardGuard,
  RateLimitDashboardModule,
  type RateLimitDashboardOptions,
} from './dashboard.module.js';
