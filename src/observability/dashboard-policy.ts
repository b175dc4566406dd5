/**
 * The policy that limits failed requests to the dashboard, and is left out of its figures and of the metrics.
 * Put it on other routes that take the same password: `@RateLimit(DASHBOARD_POLICY)`.
 */
export const DASHBOARD_POLICY = 'rate-limit-dashboard';
