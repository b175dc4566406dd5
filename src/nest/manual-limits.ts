import { Inject, Injectable } from '@nestjs/common';
import { RateLimitConfigError } from '../core/errors.js';
import type { Limit } from '../core/policy.js';
import { assertFewEnough, parseSpecs } from '../limiter/policy-book.js';
import type { RateLimitOptions, RateLimits } from './options.js';
import { RouteTable } from './routes/route-table.js';
import { SETTINGS, type Settings } from './settings.js';

export const SERVICE_PLACE = 'a call to RateLimitService';
const MAX_REMEMBERED = 1000;

/** Resolves the `limits` of a manual check. Callers repeat themselves, so the answers are remembered. */
@Injectable()
export class ManualLimits {
  private readonly byName = new Map<string, readonly Limit[]>();
  private readonly byObject = new Map<
    unknown,
    { spec: RateLimitOptions; fields: number; limits: readonly Limit[] }
  >();

  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(RouteTable) private readonly routes: RouteTable,
  ) {}

  resolve(input: RateLimits | undefined): readonly Limit[] {
    if (typeof input === 'string') return this.byName.get(input) ?? this.resolveName(input);
    if (input !== undefined && !Array.isArray(input)) return this.resolveObject(input as RateLimitOptions);

    const limits = input
      ? input.flatMap((item: RateLimits) => this.resolve(item ?? null))
      : this.routes.moduleLimits;
    if (limits.length === 0) {
      throw new RateLimitConfigError(
        `No limits in ${SERVICE_PLACE}: the list is empty. Name a policy, or give one.`,
      );
    }
    assertFewEnough(limits, SERVICE_PLACE);
    return limits;
  }

  /** For `reset` and `block`, a `perRoute` policy stands for its budget on every route. */
  resolveOnAllRoutes(input: RateLimits | undefined): readonly Limit[] {
    return this.resolve(input).flatMap((limit) =>
      limit.perRoute ? [limit, ...this.routes.limitsNamed(limit.name)] : limit,
    );
  }

  /** The name of an unnamed decorator's limit, as a decision reports it, is good too. */
  private resolveName(name: string): readonly Limit[] {
    const onRoute = this.settings.policies.has(name) ? undefined : this.routes.limitsNamed(name).at(0);
    const limits = [onRoute ?? this.settings.policies.get(name, SERVICE_PLACE)];
    this.byName.set(name, limits);
    return limits;
  }

  private resolveObject(spec: RateLimitOptions): readonly Limit[] {
    const key = spec?.name ?? spec?.policy ?? spec?.maxRequests;
    const last = this.byObject.get(key);
    if (last && spec && hasSameFields(spec, last.spec, last.fields)) return last.limits;

    const limits = this.settings.policies.resolve(
      parseSpecs(spec, SERVICE_PLACE),
      SERVICE_PLACE,
      'manual',
      'manual',
    );
    if (this.byObject.size >= MAX_REMEMBERED) this.byObject.clear();
    this.byObject.set(key, { spec: { ...spec }, fields: Object.keys(spec).length, limits });
    return limits;
  }
}

function hasSameFields(spec: RateLimitOptions, other: RateLimitOptions, fields: number): boolean {
  for (const key in spec) {
    const value = spec[key as keyof RateLimitOptions];
    if (value !== other[key as keyof RateLimitOptions] || (value === undefined && !(key in other)))
      return false;
    fields--;
  }
  return fields === 0;
}
