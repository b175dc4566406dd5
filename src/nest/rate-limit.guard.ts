import { type CanActivate, type ExecutionContext, Inject, Injectable, Optional } from '@nestjs/common';
import { Gate } from './gate.js';

/** Checks each request against its route's limits. `RateLimitModule` binds it globally. */
@Injectable()
export class RateLimitGuard implements CanActivate {
  /** @internal */
  @Inject(Gate) private readonly gate!: Gate;

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    return this.gate.admit(context);
  }
}

/**
 * Bound by `@RateLimit`, for the handlers that global guards miss: gateways before Nest 12, and a hybrid
 * app's microservices. The module is optional so that a controller can be tested without it.
 * @internal
 */
@Injectable()
export class DecoratedHandlerGuard implements CanActivate {
  constructor(@Optional() @Inject(RateLimitGuard) private readonly guard?: RateLimitGuard) {}

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    return this.guard?.canActivate(context) ?? true;
  }
}
