// The limits at the edge cover the dashboard too, so an operator who closed one to themselves could not undo it.
import { budgetDigest, clientDigest } from '../../core/digest.js';
import { RateLimitConfigError } from '../../core/errors.js';
import type { LimitCharge } from '../../limiter/charges/charge.js';
import { labelUnder } from '../../limiter/clients/labels.js';
import type { Override } from '../../limiter/overrides/override.js';
import type { LimiterPort } from './limiter-port.js';

/** An open page asks for the overview and for one report every two seconds. */
const POLLS_PER_SECOND = 1;
/** Room for a reload and a few actions on top of that. */
const SPARE_REQUESTS = 5;

type Terms = Pick<Override, 'policy' | 'digest' | 'maxRequests' | 'expiresAtMs'>;

/** `req` is the operator's own request. */
export function assertBlockSparesOperator(limiter: LimiterPort, req: object, blocked: LimitCharge): void {
  const own = limiter.edgeDecisionOf(req)?.charges ?? [];
  if (own.some((charge) => !charge.shadow && budgetDigest(charge) === budgetDigest(blocked)))
    throw lockout(blocked, 'Block under the other policies, one at a time.');
}

/** Throws if going from the overrides in force to `after` would leave the operator too little for the page. */
export function assertOverridesSpareOperator(
  limiter: LimiterPort,
  req: object,
  after: readonly Terms[],
): void {
  const { charges = [], limits = [] } = limiter.edgeDecisionOf(req) ?? {};
  for (const [index, charge] of charges.entries()) {
    const polls =
      charge.strategy === 'concurrency' ? 0 : Math.ceil((POLLS_PER_SECOND * charge.windowMs) / 1000);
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

/** The lowest maximum that these overrides give the charge's client, now or once its own has expired. */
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
