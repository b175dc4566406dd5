import { Inject, Injectable, UseGuards } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { RateLimitGuard } from '../rate-limit.guard.js';

/**
 * Exists so that a test's `overrideGuard(RateLimitGuard)` works, which replaces only guards that a decorator binds. Do
 * not inject this class: Nest 10 would deadlock, because its guard waits for the `Gate`.
 */
@Injectable()
@UseGuards(RateLimitGuard)
export class OverridableBinding {}

/** Tells whether a test has replaced `RateLimitGuard` with a mock, by `overrideProvider` or `overrideGuard`. */
@Injectable()
export class GuardOverride {
  private isMocked: boolean | undefined;

  constructor(@Inject(DiscoveryService) private readonly discovery: DiscoveryService) {}

  /** Whether the guard is mocked. The answer is cached, so read it only after Nest has created every provider. */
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
