// Rejects a block or override that would lock the operator out of the dashboard. `edgeLimits` apply to the dashboard's
// own requests too, so the operator could not undo such a change.
import { budgetDigest, clientDigest } from '../../core/digest.js';
import { RateLimitConfigError } from '../../core/errors.js';
import { takesPlace } from '../../core/strategy.js';
import type { LimitCharge } from '../../limiter/charges/charge.js';
import { labelUnder } from '../../limiter/clients/labels.js';
import type { Override } from '../../limiter/overrides/override.js';
import type { LimiterPort } from './limiter-port.js';

/** The requests that an open page makes: one for the overview and one for a report, every two seconds. */
const POLLS_PER_SECOND = 1;
/** The requests that an operator needs besides polling, for a reload and a few actions. */
const SPARE_REQUESTS = 5;

type Terms = Pick<Override, 'policy' | 'digest' | 'maxRequests' | 'expiresAtMs'>;

/** Throws if `blocked` is a budget that `edgeLimits` charged for `req`, which is the operator's own request. */
export function assertBlockSparesOperator(limiter: LimiterPort, req: object, blocked: LimitCharge): void {
  const own = limiter.edgeDecisionOf(req)?.charges ?? [];
  if (own.some((charge) => !charge.shadow && budgetDigest(charge) === budgetDigest(blocked)))
    throw lockout(blocked, 'Block under the other policies, one at a time.');
}

/** Throws if the overrides in `after` would lower an edge limit so far that the operator could not use the page. */
export function assertOverridesSpareOperator(
  limiter: LimiterPort,
  req: object,
  after: readonly Terms[],
): void {
  const { charges = [], limits = [] } = limiter.edgeDecisionOf(req) ?? {};
  for (const [index, charge] of charges.entries()) {
    const polls = takesPlace(charge) ? 0 : Math.ceil((POLLS_PER_SECOND * charge.windowMs) / 1000);
    const needed = limits[index].used + charge.cost * (polls + SPARE_REQUESTS);
    const before = Math.min(charge.limit, lowestMaximumOf(charge, limiter.overrides.all));
    if (charge.shadow || lowestMaximumOf(charge, after) >= Math.min(needed, before)) continue;
    throw lockout(
      charge,
      `You need a maximum of at least ${needed}. To keep everyone else lower, give ${labelUnder(charge)} ` +
        'an override of its own that lasts as long as theirs.',
    );
  }
}

/**
 * The lowest maximum that these overrides will give the charge's client. An override for everyone counts unless the
 * client's own override lasts at least as long.
 */
function lowestMaximumOf(charge: LimitCharge, overrides: readonly Terms[]): number {
  const [own, forAll] = [clientDigest(charge), null].map((wanted) =>
    overrides.find(({ policy, digest }) => policy === charge.policy.name && digest === wanted),
  );
  const endOf = ({ expiresAtMs = Infinity }: Terms): number => expiresAtMs;
  const isShielded = own && forAll && endOf(own) >= endOf(forAll);
  return Math.min(own?.maxRequests ?? Infinity, (isShielded ? undefined : forAll?.maxRequests) ?? Infinity);
}

function lockout({ policy }: LimitCharge, advice: string): RateLimitConfigError {
  return new RateLimitConfigError(
    `Nothing was changed: the policy ${JSON.stringify(policy.name)} also counts your requests to this page, ` +
      `so this would shut you out of the dashboard. ${advice}`,
  );
}
