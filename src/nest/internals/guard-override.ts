import { Inject, Injectable, UseGuards } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { RateLimitGuard } from '../rate-limit.guard.js';

/**
 * `overrideGuard` replaces only a guard that a decorator binds, so this gives the module one. Nothing may
 * inject it: Nest 10 would wait for that guard, which waits for the gate.
 */
@Injectable()
@UseGuards(RateLimitGuard)
export class OverridableBinding {}

/** Tells whether a test has put a mock in the place of `RateLimitGuard`, as a provider or as a bound guard. */
@Injectable()
export class GuardOverride {
  private isMocked: boolean | undefined;

  constructor(@Inject(DiscoveryService) private readonly discovery: DiscoveryService) {}

  /** Ask once Nest has made every provider. */
  get isActive(): boolean {
    return (this.isMocked ??= this.findMock());
  }

  private findMock(): boolean {
    const { providers, injectables } = this.discovery
      .getProviders()
      .find(({ token }) => token === GuardOverride)!.host!;
    return [providers, injectables].some((each) => {
      const guard: unknown = each?.get(RateLimitGuard)?.instance;
      return !!guard && !(guard instanceof RateLimitGuard);
    });
  }
}
