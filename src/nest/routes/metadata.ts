/** What the decorators leave on a class or handler. It is validated at start-up, where the place is known. */
export interface Decoration {
  /** The arguments of each `@RateLimit`, from the top. */
  readonly limits: readonly unknown[];
  /** The arguments of each `@SkipRateLimit`. */
  readonly skips: readonly (readonly unknown[])[];
}

const DECORATION = 'nestjs-rate-limits:decoration';
const NONE: Decoration = { limits: [], skips: [] };

/** A class with no `@RateLimit` of its own has its base class's decorators, and adds its own skips. */
export function decorationOf(target: object): Decoration {
  const own = ownDecorationOf(target);
  const base = Reflect.getPrototypeOf(target);
  if (own.limits.length > 0 || !base) return own;
  const { limits, skips } = decorationOf(base);
  return { limits, skips: [...skips, ...own.skips] };
}

function ownDecorationOf(target: object, key?: string | symbol): Decoration {
  return (Reflect.getOwnMetadata(DECORATION, target, key!) as Decoration | undefined) ?? NONE;
}

/** A method's is kept on its function, as Nest does, and under its name for `restoreDecoration`. */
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
  // Decorators run from the bottom up.
  const below = ownDecorationOf(target, key);
  const all: Decoration = { limits: [...limits, ...below.limits], skips: [...skips, ...below.skips] };
  Reflect.defineMetadata(DECORATION, all, target, key!);
}

/** Another decorator may have put a wrapper in a method's place, and left the limits on the original. */
export function restoreDecoration(prototype: Record<string, object>, name: string): void {
  if (!Object.hasOwn(prototype, name)) return restoreDecoration(Object.getPrototypeOf(prototype), name);
  const declared = ownDecorationOf(prototype, name);
  if (declared !== NONE && ownDecorationOf(prototype[name]) === NONE)
    Reflect.defineMetadata(DECORATION, declared, prototype[name]);
}

export function copyDecoration(from: object, to: object): void {
  Reflect.defineMetadata(DECORATION, ownDecorationOf(from), to);
}

/** What calls a handler. A `graphqlField` resolves a field of an object, not of a root type. */
export type RouteKind = 'http' | 'graphql' | 'graphqlField' | 'ws' | 'rpc';

/** The metadata that Nest's packages put on handlers, spelled out because those packages are optional. */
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
  // `@ResolveField()` in a `@Resolver('Query')` is another way to write a root field.
  const isRoot =
    kind === 'graphqlField' && ROOT_TYPES.includes(Reflect.getMetadata('graphql:resolver_type', type));
  return isRoot ? 'graphql' : kind;
}
