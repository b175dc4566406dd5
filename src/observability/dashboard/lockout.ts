import { RateLimitConfigError } from '../../core/errors.js';
import { byIp } from '../../limiter/clients/key-functions.js';
import type { RouteTable } from '../../nest/routes/route-table.js';

/**
 * The limits at the edge cover the dashboard too, so an operator who closed one to themselves could not undo it.
 * `client` is a label, or null for everyone.
 */
export function assertNoLockout(
  table: RouteTable,
  req: object,
  client: string | null,
  policies: readonly string[],
): void {
  const atEdge = table.edgeLimits.find(({ name, shadow }) => !shadow && policies.includes(name));
  if (!atEdge || (client !== null && client !== byIp(req))) return;
  throw new RateLimitConfigError(
    `Nothing was changed: the policy ${JSON.stringify(atEdge.name)} is in edgeLimits, so this would shut you out of the dashboard.`,
  );
}
