import { type CanActivate, type ExecutionContext, Inject, Injectable, Optional } from '@nestjs/common';

/** The part of the `Gate` that the guard calls. The gate's files import this one, so it does not import them. */
interface Visitable {
  visit(context: ExecutionContext): boolean | Promise<boolean>;
}

/**
 * The injection token of the `Gate`, once it is prepared.
 * @internal
 */
export const GATE = Symbol('RateLimitGate');

/** Checks each request against its route's limits. `RateLimitModule` binds it globally. */
@Injectable()
export class RateLimitGuard implements CanActivate {
  /**
   * An empty mock, in a test that has `useMocker` and not the module.
   * @internal
   */
  @Inject(GATE) private readonly gate!: Partial<Visitable>;

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    return this.gate.visit?.(context) ?? true;
  }
}

/**
 * Bound by `@RateLimit`, for the handlers that global guards miss: gateways before Nest 12, and a hybrid
 * app's microservices. The module may be absent or mocked, so that a controller can be tested without it.
 * @internal
 */
@Injectable()
export class DecoratedHandlerGuard implements CanActivate {
  constructor(@Optional() @Inject(RateLimitGuard) private readonly guard?: Partial<RateLimitGuard>) {}

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    return this.guard?.canActivate?.(context) ?? true;
  }
}
