import { invalid, RateLimitConfigError } from '../core/errors.js';
import { flag, parseOptions, type Parsers, text } from '../core/options.js';
import { createLimit, type Limit, MAX_LIMITS_PER_REQUEST, type Naming } from '../core/policy.js';
import { POLICY_FIELDS, POLICY_PARSERS, type PolicyFields } from '../core/policy.js';

/** One limit as a decorator, the service or the `limits` option asks for it. */
export interface LimitSpec extends Partial<PolicyFields> {
  name?: string;
  policy?: string;
  inherit?: boolean;
}

const SPEC_PARSERS: Parsers<LimitSpec> = { ...POLICY_PARSERS, name: text, policy: text, inherit: flag };

/** Reads a policy's name, an object, or an array of those. */
export function parseSpecs(input: unknown, place: string): LimitSpec[] {
  return [input].flat().map((spec) => {
    if (typeof spec === 'string') return { policy: spec };
    if (typeof spec === 'object' && spec !== null) return parseOptions(SPEC_PARSERS, spec, place);
    throw invalid(
      'limit',
      spec,
      place,
      "Use a policy's name, an object such as { maxRequests: 5 }, or an array.",
    );
  });
}

export function assertFewEnough(limits: readonly Limit[], place: string): void {
  if (limits.length <= MAX_LIMITS_PER_REQUEST) return;
  throw invalid(
    'number of limits',
    limits.length,
    place,
    `Use at most ${MAX_LIMITS_PER_REQUEST} on a request.`,
  );
}

/** The named policies, and the one way from a spec to a limit. */
export class PolicyBook {
  private readonly named = new Map<string, { readonly limit: Limit; readonly place: string }>();
  /** Definitions that build on a policy which is not defined yet. If it never is, `resolve` says so. */
  private readonly waiting: [spec: LimitSpec, place: string][] = [];

  constructor(
    private readonly defaults: PolicyFields,
    place: string,
  ) {
    this.define({ name: 'default' }, place);
  }

  get names(): string[] {
    return [...this.named.keys()];
  }

  /** Registers a spec that has a `name`. The same definition may be given twice, but not two. */
  define(spec: LimitSpec, place: string): void {
    const { name, policy = 'default', ...fields } = spec;
    if (name === undefined) return;
    if (policy !== 'default' && !this.has(policy)) {
      this.waiting.push([spec, place]);
      return;
    }
    const base = policy === 'default' ? this.defaults : this.get(policy, place);
    const limit = createLimit(name, { ...base, ...fields }, 'named', place);
    const earlier = this.named.get(name);
    if (!earlier) {
      this.named.set(name, { limit, place });
      for (const definition of this.waiting.splice(0)) this.define(...definition);
    } else if (!sameFields(earlier.limit, limit)) {
      const fix = `${earlier.place} defines it differently. Rename one, or refer to it with { policy: '${name}' }.`;
      throw invalid('policy name', name, place, fix);
    }
  }

  has(name: string): boolean {
    return this.named.has(name);
  }

  get(name: string, place: string): Limit {
    const found = this.named.get(name);
    if (found) return found.limit;
    throw new RateLimitConfigError(
      `Unknown policy ${JSON.stringify(name)} in ${place}. Use one of ${this.names.join(', ')}, or add it to policies.`,
    );
  }

  /** The limits that specs ask for. Those with no name of their own are called `owner`, `owner#2` and so on. */
  resolve(specs: readonly LimitSpec[], place: string, owner: string, naming: Naming): Limit[] {
    let unnamed = 0;
    return specs.map(({ name, policy, ...fields }) => {
      const ownName = name ?? policy;
      const base = this.get(policy ?? (name !== undefined && this.named.has(name) ? name : 'default'), place);
      if (ownName !== undefined) return createLimit(ownName, { ...base, ...fields }, 'named', place);
      const suffix = naming === 'route' && ++unnamed > 1 ? `#${unnamed}` : '';
      return createLimit(owner + suffix, { ...base, ...fields }, naming, place);
    });
  }
}

/** Functions are compared by their text, because a decorator that is written twice makes two. */
function sameFields(a: Limit, b: Limit): boolean {
  return POLICY_FIELDS.every((key) => String(a[key]) === String(b[key]));
}
