/** The metadata key that marks the dashboard's own controller. */
export const IS_DASHBOARD = Symbol('IsDashboard');
