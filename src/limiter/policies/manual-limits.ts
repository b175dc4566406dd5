import { RateLimitConfigError } from '../../core/errors.js';
import { hasComputedWindow, type Limit } from '../../core/policy.js';
import { withWindow } from './computed-windows.js';
import { parseSpecs } from './policy-parsers.js';
import { assertFewEnough, type PolicyRegistry } from './policy-registry.js';

const MAX_REMEMBERED = 1000;

type Spec = Readonly<Record<string, unknown>>;

interface Resolved {
  readonly spec: Spec;
  readonly fieldCount: number;
  readonly limits: readonly Limit[];
}

/**
 * Turns the `limits` argument of a manual check into `Limit` objects. It caches them, since the same argument
 * recurs.
 */
export class ManualLimits {
  private readonly byName = new Map<string, readonly Limit[]>();
  private readonly byObject = new Map<unknown, Resolved>();
  private defaults: readonly Limit[] | undefined;

  constructor(
    private readonly policies: PolicyRegistry,
    private readonly defaultLimits: () => readonly Limit[],
    private readonly location: string,
  ) {}

  resolve(input: unknown): readonly Limit[] {
    if (input === undefined) return (this.defaults ??= this.checked(this.defaultLimits()));
    if (typeof input === 'string') return this.byName.get(input) ?? this.resolveName(input);
    return Array.isArray(input) ? this.resolveList(input) : this.resolveObject(input as Spec);
  }

  /**
   * Like `resolve`, but adds each route's own copy of a `perRoute` policy, so that `reset`, `block` and
   * `unblock` reach the client's budget on every route.
   */
  resolveOnAllRoutes(input: unknown): readonly Limit[] {
    return this.resolve(input).flatMap((limit) =>
      limit.perRoute ? [limit, ...this.onRoutes(limit)] : limit,
    );
  }

  /**
   * Returns the routes' copies of a limit. If a copy computes its window and the given limit has a constant
   * `windowSeconds`, the copy gets that length.
   */
  private onRoutes({ name, windowSeconds }: Limit): Limit[] {
    return this.policies
      .routeLimitsNamed(name)
      .map((limit) =>
        hasComputedWindow(limit) && typeof windowSeconds === 'number'
          ? withWindow(limit, windowSeconds, this.location)
          : limit,
      );
  }

  private resolveList(items: readonly unknown[]): readonly Limit[] {
    return this.checked(items.flatMap((item) => this.resolve(item ?? null)));
  }

  private checked(limits: readonly Limit[]): readonly Limit[] {
    if (limits.length === 0)
      throw new RateLimitConfigError(
        `No limits in ${this.location}: the list is empty. Name a policy, or give one.`,
      );
    assertFewEnough(limits, this.location);
    return limits;
  }

  private resolveName(name: string): readonly Limit[] {
    const limits = [this.policies.find(name, this.location)];
    this.byName.set(name, limits);
    return limits;
  }

  private resolveObject(spec: Spec): readonly Limit[] {
    const key = spec?.name ?? spec?.policy ?? spec?.maxRequests;
    const last = this.byObject.get(key);
    if (last && spec && isSameSpec(spec, last)) return last.limits;

    const limits = this.policies.resolve(parseSpecs(spec, this.location), this.location, 'manual', 'manual');
    // Do not cache a spec that holds an array or a `Date`. The app could mutate it, and `isSameSpec` would not
    // notice.
    if (Object.values(spec).some((value) => typeof value === 'object')) return limits;
    if (this.byObject.size >= MAX_REMEMBERED) this.byObject.clear();
    this.byObject.set(key, { spec: { ...spec }, fieldCount: Object.keys(spec).length, limits });
    return limits;
  }
}

function isSameSpec(spec: Spec, { spec: other, fieldCount }: Resolved): boolean {
  for (const key in spec) {
    if (spec[key] !== other[key] || (spec[key] === undefined && !(key in other))) return false;
    fieldCount--;
  }
  return fieldCount === 0;
}
