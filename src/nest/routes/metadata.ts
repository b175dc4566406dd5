/** The raw arguments of the rate limit decorators on a class or handler. They are validated later, at start-up. */
export interface Decoration {
  /** The arguments of each `@RateLimit`, in the order in which they are written. */
  readonly limits: readonly unknown[];
  /** The arguments of each `@SkipRateLimit`. */
  readonly skips: readonly (readonly unknown[])[];
}

const DECORATION = 'nestjs-rate-limits:decoration';
const NONE: Decoration = { limits: [], skips: [] };

/**
 * Returns the decorators of a class or handler. A class with no `@RateLimit` inherits its base's, and adds its own
 * skips.
 */
export function decorationOf(target: object): Decoration {
  const own = ownDecorationOf(target);
  const base = Reflect.getPrototypeOf(target);
  if (own.limits.length > 0 || !base) return own;
  const { limits, skips } = decorationOf(base);
  return { limits, skips: [...skips, ...own.skips] };
}

export function hasLimits(target: object): boolean {
  return decorationOf(target).limits.length > 0;
}

/** Whether `@RateLimit` is written on this class itself, and not only on a base class. */
export function hasOwnLimits(type: object): boolean {
  return ownDecorationOf(type).limits.length > 0;
}

/** Whether a base class has a method of this name with `@RateLimit`, which no class in between has skipped. */
export function overridesLimitedMethod(prototype: object, name: string): boolean {
  const base = Reflect.getPrototypeOf(prototype);
  if (!base) return false;
  const { limits, skips } = ownDecorationOf(base, name);
  return skips.length === 0 && (limits.length > 0 || overridesLimitedMethod(base, name));
}

function ownDecorationOf(target: object, key?: string | symbol): Decoration {
  return (Reflect.getOwnMetadata(DECORATION, target, key!) as Decoration | undefined) ?? NONE;
}

/**
 * Creates a decorator that records `added`. On a method it stores that on the function, as Nest does, and also under
 * the method's name, for `restoreDecoration`.
 */
export function decorate(added: Partial<Decoration>): ClassDecorator & MethodDecorator {
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor) => {
    addDecoration(added, descriptor?.value ?? target);
    if (key !== undefined) addDecoration(added, target, key);
  };
}

function addDecoration(
  { limits = [], skips = [] }: Partial<Decoration>,
  target: object,
  key?: string | symbol,
): void {
  // Put the new arguments first, to keep the written order, because decorators run from the bottom up.
  const below = ownDecorationOf(target, key);
  const all: Decoration = { limits: [...limits, ...below.limits], skips: [...skips, ...below.skips] };
  Reflect.defineMetadata(DECORATION, all, target, key!);
}

/**
 * Copies onto a method's function the rate limit decorators recorded under its name. If another decorator replaced the
 * method with a wrapper, that wrapper lacks those written below it.
 */
export function restoreDecoration(prototype: Record<string, object>, name: string): void {
  if (!Object.hasOwn(prototype, name)) return restoreDecoration(Object.getPrototypeOf(prototype), name);
  const written = ownDecorationOf(prototype, name);
  if (written === NONE) return;
  const kept = ownDecorationOf(prototype[name]);
  const all: Decoration = {
    limits: withMissing(kept.limits, written.limits),
    skips: withMissing(kept.skips, written.skips),
  };
  Reflect.defineMetadata(DECORATION, all, prototype[name]);
}

function withMissing<T>(kept: readonly T[], written: readonly T[]): T[] {
  return [...kept, ...written.filter((each) => !kept.includes(each))];
}

export function copyDecoration(from: object, to: object): void {
  Reflect.defineMetadata(DECORATION, ownDecorationOf(from), to);
}

/** The transport that calls a handler. A `graphqlField` resolves a field of an object, and not of a root type. */
export type RouteKind = 'http' | 'graphql' | 'graphqlField' | 'ws' | 'rpc';

/**
 * The metadata keys that mark each kind of handler. They are spelled out, because Nest's packages for them are
 * optional.
 */
const KIND_MARKERS: readonly (readonly [key: string, kind: RouteKind])[] = [
  ['path', 'http'],
  ['graphql:resolve_property', 'graphqlField'],
  ['graphql:resolve_reference', 'graphqlField'],
  ['graphql:resolver_type', 'graphql'],
  ['websockets:message_mapping', 'ws'],
  ['microservices:pattern', 'rpc'],
];

const ROOT_TYPES: readonly unknown[] = ['Query', 'Mutation', 'Subscription'];

export function isGateway(type: object): boolean {
  return Reflect.getMetadata('websockets:is_gateway', type) === true;
}

export function kindOf(handler: object, type: object): RouteKind | undefined {
  const kind = KIND_MARKERS.find(([key]) => Reflect.getMetadata(key, handler) !== undefined)?.[1];
  // Treat a `@ResolveField()` in a `@Resolver('Query')` as a query, because it is another way to write one.
  const isRoot =
    kind === 'graphqlField' && ROOT_TYPES.includes(Reflect.getMetadata('graphql:resolver_type', type));
  return isRoot ? 'graphql' : kind;
}
