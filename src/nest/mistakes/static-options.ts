import { Inject, Injectable, UseGuards } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { RateLimitConfigError } from '../../core/errors.js';
import { SETTINGS } from '../settings.js';

type Provider = ReturnType<DiscoveryService['getProviders']>[number];

/**
 * Options that depend on a request-scoped provider make Nest build a limiter, with full budgets, for each
 * request. This check injects nothing of the limiter's, or it would be request-scoped too and never run.
 */
@Injectable()
class ScopeCheck {
  constructor(@Inject(DiscoveryService) discovery: DiscoveryService) {
    const settings = discovery.getProviders().find((each) => each.token === SETTINGS && isScoped(each));
    if (!settings) return;
    // The first two are the module's own: the settings, and the options that they are parsed from.
    const names = scopedChainFrom(settings).map(({ name }) => String(name));
    throw new RateLimitConfigError(
      `RateLimitModule.forRootAsync() depends on a request-scoped provider (${names.slice(2).join(' → ')}), so each ` +
        'request would get a limiter of its own and nothing would be limited. Inject only singletons, and read ' +
        "the request in a policy's functions, as in maxRequests: (req) => ….",
    );
  }
}

/**
 * Nest builds a module's guards once all its providers are resolved, which is when their scopes are known.
 * A lifecycle hook would be too late: by then Nest 12 has failed, with advice that does not help here.
 */
@Injectable()
@UseGuards(ScopeCheck)
export class StaticOptionsCheck {}

function isScoped(provider: Provider | undefined): boolean {
  return provider?.isDependencyTreeStatic() === false;
}

/** The provider, then the dependencies through which it came by its scope. */
function scopedChainFrom(provider: Provider): Provider[] {
  const chain = new Set([provider]);
  // A set's iterator also visits what is added on the way.
  for (const link of chain) {
    const next = link.getCtorMetadata()?.find(isScoped);
    if (next) chain.add(next);
  }
  return [...chain];
}
