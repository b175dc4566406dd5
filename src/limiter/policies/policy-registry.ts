import { invalid, RateLimitConfigError } from '../../core/errors.js';
import { createLimit, DEFAULT_POLICY, type Limit, MAX_LIMITS_PER_REQUEST } from '../../core/policy.js';
import { type Naming, POLICY_FIELDS, type PolicyFields } from '../../core/policy.js';
import { describeKeyFunction } from '../clients/key-functions.js';
import type { LimiterSettings } from '../settings.js';
import type { StoreOffer } from '../ledger/offer.js';
import { fixFor, HANDED_DOWN, inherit } from './inheritance.js';
import { type LimitSpec, parsePolicy, parseSpecs } from './policy-parsers.js';

export function assertFewEnough(limits: readonly Limit[], location: string): void {
  if (limits.length <= MAX_LIMITS_PER_REQUEST) return;
  const fix = `Use at most ${MAX_LIMITS_PER_REQUEST} on a request.`;
  throw invalid('number of limits', limits.length, location, fix);
}

/** Holds the named policies and the limits on routes, and turns each `LimitSpec` into a `Limit`. */
export class PolicyRegistry {
  private readonly defaults: PolicyFields & Pick<Limit, 'setsCost'>;
  private readonly named = new Map<string, { readonly limit: Limit; readonly location: string }>();
  /**
   * Definitions that inherit from a policy which is not defined yet. `define` retries them after each new
   * policy. If theirs never comes, `resolve` throws.
   */
  private readonly waiting: [spec: LimitSpec, location: string][] = [];
  private readonly onRoutes: Limit[] = [];
  private readonly location: string;

  constructor(
    { defaultPolicy, policies, location }: LimiterSettings,
    private readonly offer: StoreOffer,
  ) {
    this.location = location;
    const own = { ...defaultPolicy };
    const handedDown = Object.fromEntries(HANDED_DOWN.map((field) => [field, own[field]]));
    for (const field of HANDED_DOWN) delete own[field];
    this.defaults = {
      ...inherit({ ...DEFAULT_POLICY, ...handedDown }, own, location),
      ...handedDown,
      setsCost: own.cost !== undefined,
    };
    this.define({ name: 'default' }, location);
    for (const [name, policy] of Object.entries(policies)) {
      const where = `policies.${name} of ${location}`;
      if (name === 'default')
        throw invalid('policy name', name, where, 'Put its fields at the top level of the options.');
      if (policy !== undefined) this.define({ ...parsePolicy(policy, where), name }, where);
    }
  }

  get names(): string[] {
    return [...this.named.keys()];
  }

  /** All named policies and all limits on routes. It leaves out limits that are written inline in manual checks. */
  get declared(): Limit[] {
    return [...[...this.named.values()].map(({ limit }) => limit), ...this.onRoutes];
  }

  /**
   * Registers a spec as a named policy, if it has a `name`. Repeating an identical definition is allowed, but a
   * different one under the same name throws.
   */
  define(spec: LimitSpec, location: string): void {
    const { name, policy = 'default', ...fields } = spec;
    if (name === undefined) return;
    if (policy !== 'default' && !this.has(policy)) {
      this.waiting.push([spec, location]);
      return;
    }
    const limit = this.create(name, policy, fields, 'named', location);
    const earlier = this.named.get(name);
    if (!earlier) {
      this.named.set(name, { limit, location });
      for (const definition of this.waiting.splice(0)) this.define(...definition);
    } else if (!haveSameFields(earlier.limit, limit)) {
      const fix = `${earlier.location} defines it differently. Rename one, or refer to it with { policy: '${name}' }.`;
      throw invalid('policy name', name, location, fix);
    }
  }

  /**
   * Parses an option that lists limits, such as `limits`, and returns a function that gives those limits. They
   * are resolved on its first call, because they may name a policy that a decorator registers later.
   */
  defineList(option: string, input: unknown, owner: string): () => readonly Limit[] {
    const location = `${option} of ${this.location}`;
    const specs = parseSpecs(input, location);
    for (const spec of specs) this.define(spec, location);
    let limits: Limit[] | undefined;
    return () => {
      if (!limits) assertFewEnough((limits = this.resolve(specs, location, owner, 'route')), location);
      return limits;
    };
  }

  /** Records the limits of a route, so that a manual check can refer to them by name. */
  addRouteLimits(limits: readonly Limit[]): void {
    this.onRoutes.push(...limits);
  }

  /**
   * Returns every limit on a route that has this name. Each route has its own copy, which may differ in its
   * fields or scope.
   */
  routeLimitsNamed(name: string): Limit[] {
    return this.onRoutes.filter((limit) => limit.name === name);
  }

  has(name: string): boolean {
    return this.named.has(name);
  }

  get(name: string, location: string): Limit {
    const found = this.named.get(name);
    if (found) return found.limit;
    throw new RateLimitConfigError(
      `Unknown policy ${JSON.stringify(name)} in ${location}. Use one of ${this.names.join(', ')}, or add it to policies.`,
    );
  }

  /**
   * Returns the named policy, or else a route's limit with that name, such as `LoginController.login`. Throws
   * if there is neither.
   */
  find(name: string, location: string): Limit {
    return (this.has(name) ? undefined : this.routeLimitsNamed(name).at(0)) ?? this.get(name, location);
  }

  /**
   * Turns specs into limits. Those with no name are named after `owner`: on a route, `owner`, `owner#2` and so
   * on.
   */
  resolve(specs: readonly LimitSpec[], location: string, owner: string, naming: Naming): Limit[] {
    let unnamed = 0;
    return specs.map(({ name, policy, ...fields }) => {
      const base = policy ?? (name !== undefined && this.has(name) ? name : 'default');
      const ownName = name ?? policy;
      if (ownName !== undefined) return this.create(ownName, base, fields, 'named', location);
      const suffix = naming === 'route' && ++unnamed > 1 ? `#${unnamed}` : '';
      return this.create(owner + suffix, base, fields, naming, location);
    });
  }

  /**
   * Throws if a top-level field such as `timeZone` is set but applies to no limit. Call it after every limit is
   * declared.
   */
  assertDefaultsAreUsed(): void {
    for (const field of HANDED_DOWN) {
      if (this.defaults[field] === undefined || this.declared.some((limit) => limit[field] !== undefined))
        continue;
      throw invalid(field, this.defaults[field], this.location, fixFor(field));
    }
  }

  private create(name: string, base: string, own: LimitSpec, naming: Naming, location: string): Limit {
    const inherited = base === 'default' ? this.defaults : this.get(base, location);
    const setsCost = own.cost !== undefined || inherited.setsCost;
    const limit = createLimit(name, inherit(inherited, own, location), naming, location, setsCost);
    for (const [feature, field] of limit.needs)
      this.offer.require(feature, `${field} of the policy ${JSON.stringify(name)} in ${location}`);
    return limit;
  }
}

/**
 * Whether two limits have equal policy fields. Functions are compared by their source text, because writing the
 * same decorator twice creates two function objects.
 */
function haveSameFields(a: Limit, b: Limit): boolean {
  const textOf = (value: unknown): string => describeKeyFunction(value) ?? String(value);
  return POLICY_FIELDS.every((field) => textOf(a[field]) === textOf(b[field]));
}
