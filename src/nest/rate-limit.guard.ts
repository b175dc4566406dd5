import { type CanActivate, type ExecutionContext, Inject, Injectable, Optional } from '@nestjs/common';

/** The part of `Gate` that the guard calls. Importing `Gate` itself would make an import cycle. */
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
   * The `Gate` that does the work. In a test with `useMocker` and without the module, it is an empty mock.
   * @internal
   */
  @Inject(GATE) private readonly gate!: Partial<Visitable>;

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    return this.gate.visit?.(context) ?? true;
  }
}

/**
 * The guard that `@RateLimit` binds, for handlers that global guards miss: gateways before Nest 12, and a hybrid app's
 * microservices. It admits everything if the module is absent, so that a controller can be tested alone.
 * @internal
 */
@Injectable()
export class DecoratedHandlerGuard implements CanActivate {
  constructor(@Optional() @Inject(RateLimitGuard) private readonly guard?: Partial<RateLimitGuard>) {}

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    return this.guard?.canActivate?.(context) ?? true;
  }
}
