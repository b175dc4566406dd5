import { type ExecutionContext, Inject, Injectable, type Type } from '@nestjs/common';
import { DiscoveryService, MetadataScanner } from '@nestjs/core';
import type { Limit } from '../../core/policy.js';
import { Limiter } from '../../limiter/limiter.js';
import { decorateTsRestRoutes } from '../internals/ts-rest.js';
import { SETTINGS, type Settings } from '../settings.js';
import { defineEdgeLimits } from './edge-limits.js';
import { decorationOf, kindOf, restoreDecoration } from './metadata.js';
import { type Handler, locationOf, resolveRoute, type Route, specsOn } from './route.js';

/** Every handler in the app with its limits, worked out and validated at start-up. */
@Injectable()
export class RouteTable {
  /** The handlers that were found at start-up. */
  readonly routes: readonly Route[];
  /** The module's `edgeLimits`, which belong to no handler. */
  readonly edgeLimits: readonly Limit[];
  /** Called for each call before any guard has run, whether or not its route has limits. The dashboard sets it. */
  onCall: ((route: Route, context: ExecutionContext) => void) | undefined;

  private readonly typeNames = new Map<Type, string>();
  private readonly byType = new Map<Type, Map<object, Route>>();

  constructor(
    @Inject(SETTINGS) settings: Settings,
    @Inject(Limiter) private readonly limiter: Limiter,
    @Inject(DiscoveryService) discovery: DiscoveryService,
    @Inject(MetadataScanner) scanner: MetadataScanner,
  ) {
    const hosts = new Map<Type, { moduleName?: string; methodNames: string[] }>();
    for (const { metatype, inject, host } of [...discovery.getControllers(), ...discovery.getProviders()]) {
      if (inject || !metatype?.prototype) continue;
      const allNames = scanner.getAllMethodNames(metatype.prototype);
      for (const name of allNames) restoreDecoration(metatype.prototype, name);
      const tsRestHandlers = decorateTsRestRoutes(metatype.prototype, allNames);
      const methodNames = allNames.filter(
        (name) => !tsRestHandlers.includes(name) && isOfInterest(metatype.prototype[name], metatype),
      );
      if (methodNames.length > 0) hosts.set(metatype as Type, { moduleName: host?.name, methodNames });
    }

    const handlers = [...hosts].flatMap(([type, { moduleName, methodNames }]) => {
      const hasNamesake = [...hosts.keys()].some((other) => other !== type && other.name === type.name);
      const where = [moduleName, Reflect.getMetadata('path', type) as unknown].filter(Boolean).join(' ');
      const typeName = this.nameType(type, hasNamesake ? `${type.name}(${where})` : type.name);
      return methodNames.map((methodName) => ({
        type,
        typeName,
        method: type.prototype[methodName],
        methodName,
      }));
    });

    // Register all policy names before resolving any route, because one decorator may use a name that a later one
    // defines.
    const resolveEdgeLimits = defineEdgeLimits(settings, limiter.policies);
    handlers.forEach((handler) => this.defineNames(handler));
    const all = handlers.map((handler) => this.add(handler));
    this.routes = all.filter(({ kind }) => kind !== undefined);
    this.edgeLimits = resolveEdgeLimits();
    limiter.policies.addRouteLimits([
      ...this.edgeLimits,
      ...this.routes.flatMap(({ limits }) => limits),
      ...limiter.defaultLimits(),
    ]);
  }

  routeOf(type: Type, method: { name: string }): Route {
    return this.byType.get(type)?.get(method) ?? this.addLate(type, method);
  }

  private nameType(type: Type, wanted: string): string {
    const taken = new Set(this.typeNames.values());
    let name = wanted;
    for (let ordinal = 2; taken.has(name); ordinal++) name = `${wanted}(${ordinal})`;
    this.typeNames.set(type, name);
    return name;
  }

  private defineNames({ type, typeName, method, methodName }: Handler): void {
    for (const [target, owner] of [
      [type, typeName],
      [method, `${typeName}.${methodName}`],
    ] as const) {
      for (const spec of specsOn(target, owner)) this.limiter.policies.define(spec, locationOf(owner));
    }
  }

  private add(handler: Handler): Route {
    const route = resolveRoute(handler, this.limiter.defaultLimits(), this.limiter.policies);
    const routes = this.byType.get(handler.type) ?? new Map<object, Route>();
    this.byType.set(handler.type, routes.set(handler.method, route));
    return route;
  }

  /** Adds a handler that start-up did not find, because it was wrapped later or its class came from a factory. */
  private addLate(type: Type, method: { name: string }): Route {
    const methodName =
      Object.getOwnPropertyNames(type.prototype).find(
        (name) => Object.getOwnPropertyDescriptor(type.prototype, name)?.value === method,
      ) ?? method.name;
    const handler = {
      type,
      typeName: this.typeNames.get(type) ?? this.nameType(type, type.name),
      method,
      methodName,
    };
    this.defineNames(handler);
    return this.add(handler);
  }
}

function isOfInterest(method: object, type: object): boolean {
  const { limits, skips } = decorationOf(method);
  return kindOf(method, type) !== undefined || limits.length + skips.length > 0;
}
