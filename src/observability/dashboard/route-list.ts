import { RequestMethod } from '@nestjs/common';
import type { Limit } from '../../core/policy.js';
import type { RateLimitStrategy } from '../../core/strategy.js';
import { byIp } from '../../limiter/clients/key-functions.js';
import type { Route } from '../../nest/routes/route.js';
import { DASHBOARD_POLICY } from '../dashboard-policy.js';

/** A limit as the page shows it. */
export interface LimitView {
  readonly policy: string;
  readonly strategy: RateLimitStrategy;
  /** Null when a function computes it. */
  readonly maxRequests: number | null;
  readonly windowSeconds: number;
  /** The rest of its terms, in words. */
  readonly terms: readonly string[];
}

/** A handler as the page shows it. */
export interface RouteView {
  readonly name: string;
  /** The HTTP method, or else the transport. */
  readonly method: string;
  /** As the decorators give them, without a global prefix or version. */
  readonly paths: readonly string[];
  readonly limits: readonly LimitView[];
}

const TRANSPORTS = { graphql: 'GraphQL', graphqlField: 'GraphQL', ws: 'WebSocket', rpc: 'RPC' };

export function listRoutes(routes: readonly Route[]): RouteView[] {
  return routes.map(({ name, kind = 'http', type, method, limits }) => ({
    name,
    method:
      kind === 'http' ? RequestMethod[Reflect.getMetadata('method', method) as number] : TRANSPORTS[kind],
    paths:
      kind === 'http' ? pathsOn(type).flatMap((base) => pathsOn(method).map((end) => join(base, end))) : [],
    limits: limits.map(viewOfLimit),
  }));
}

export function viewOfLimit(limit: Limit): LimitView {
  const { name, strategy, maxRequests, windowSeconds, keyFunction, cost } = limit;
  const terms = [
    keyFunction && keyFunction !== byIp && name !== DASHBOARD_POLICY ? 'by key' : 'by IP',
    limit.shadow && 'shadow',
    cost !== 1 && (typeof cost === 'number' ? `costs ${cost}` : 'cost varies'),
    limit.perRoute && 'per route',
    limit.count !== 'all' && `counts ${limit.count}`,
    limit.resetOnSuccess && 'reset on success',
    limit.blockMs > 0 && `blocks for ${limit.blockSeconds} s`,
    limit.afterGuards && 'after guards',
    limit.skip && name !== DASHBOARD_POLICY && 'may be skipped',
    limit.onStoreError !== 'local' && `${limit.onStoreError} in an outage`,
  ];
  return {
    policy: name,
    strategy,
    maxRequests: typeof maxRequests === 'number' ? maxRequests : null,
    windowSeconds,
    terms: terms.filter((term) => typeof term === 'string'),
  };
}

function pathsOn(target: object): string[] {
  return [(Reflect.getMetadata('path', target) as string | string[] | undefined) ?? ''].flat();
}

function join(...paths: string[]): string {
  return `/${paths.join('/').split('/').filter(Boolean).join('/')}`;
}
