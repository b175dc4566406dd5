import { type CanActivate, type ExecutionContext, Inject, Injectable } from '@nestjs/common';
import { ApplicationConfig } from '@nestjs/core';
import { RateLimitGuard } from '../rate-limit.guard.js';

const LEADER = Symbol('RateLimitLeader');
type LedContext = ExecutionContext & { [LEADER]?: LeadingGuard };

/**
 * Runs the module's guard a first time, ahead of all other global guards. Nest adds the `APP_GUARD` providers
 * only after it has constructed every provider, so a guard that a constructor adds comes before them.
 */
@Injectable()
export class LeadingGuard implements CanActivate {
  /** Returns the `LeadingGuard` that has seen this call, or undefined if global guards did not run on it. */
  static of(context: LedContext): LeadingGuard | undefined {
    return context[LEADER];
  }

  constructor(
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
    @Inject(RateLimitGuard) readonly guard: RateLimitGuard,
  ) {
    // Do not add this guard if a test has mocked `RateLimitGuard`, so that the mock is called only once for each
    // request.
    if (guard instanceof RateLimitGuard) config.addGlobalGuard(this);
  }

  /** The other global guards, in the order in which they run. */
  get followers(): unknown[] {
    const all = [...this.config.getGlobalGuards(), ...this.config.getGlobalRequestGuards()];
    return all.filter((guard) => !(guard instanceof LeadingGuard));
  }

  canActivate(context: LedContext): boolean | Promise<boolean> {
    // Another `LeadingGuard` has already run, which happens if the module is imported twice.
    if (context[LEADER]) return true;
    context[LEADER] = this;
    return this.guard.canActivate(context);
  }
}
