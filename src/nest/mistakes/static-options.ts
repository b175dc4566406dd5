import { Inject, Injectable, UseGuards } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { RateLimitConfigError } from '../../core/errors.js';
import { SETTINGS } from '../settings.js';

type Provider = ReturnType<DiscoveryService['getProviders']>[number];

/**
 * Throws if the module's options depend on a request-scoped provider. Nest would then build a new limiter, with full
 * budgets, for each request. This class injects none of the limiter's providers, or it would become request-scoped too
 * and never run.
 */
@Injectable()
class ScopeCheck {
  constructor(@Inject(DiscoveryService) discovery: DiscoveryService) {
    const settings = discovery.getProviders().find((each) => each.token === SETTINGS && isScoped(each));
    if (!settings) return;
    // Name the chain of providers, without its first two: those are the module's own settings and options.
    const names = scopedChainFrom(settings).map(({ name }) => String(name));
    throw new RateLimitConfigError(
      `RateLimitModule.forRootAsync() depends on a request-scoped provider (${names.slice(2).join(' → ')}), so each ` +
        'request would get a limiter of its own and nothing would be limited. Inject only singletons, and read ' +
        "the request in a policy's functions, as in maxRequests: (req) => ….",
    );
  }
}

/**
 * Makes Nest construct `ScopeCheck` as a guard, which it does just after all providers are resolved and their scopes
 * are known. In a lifecycle hook the check would come too late: Nest 12 would have failed with a confusing error.
 */
@Injectable()
@UseGuards(ScopeCheck)
export class StaticOptionsCheck {}

function isScoped(provider: Provider | undefined): boolean {
  return provider?.isDependencyTreeStatic() === false;
}

/** Returns the provider, followed by the chain of dependencies that makes it request-scoped. */
function scopedChainFrom(provider: Provider): Provider[] {
  const chain = new Set([provider]);
  // This loop follows the whole chain, because a Set's iterator also visits items that are added meanwhile.
  for (const link of chain) {
    const next = link.getCtorMetadata()?.find(isScoped);
    if (next) chain.add(next);
  }
  return [...chain];
}
