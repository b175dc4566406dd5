import { type CanActivate, Controller, type ExecutionContext, Get, Param } from '@nestjs/common';
import { type CallHandler, RequestTimeoutException, UnauthorizedException } from '@nestjs/common';
import { UseGuards, UseInterceptors } from '@nestjs/common';
import { RateLimit, RateLimitService, SkipRateLimit } from 'nestjs-rate-limits';
import { throwError, timeout } from 'rxjs';

export class UserGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const req = context.switchToHttp().getRequest();
    req.user = req.headers['x-user'];
    return req.user !== 'stranger';
  }
}

const impatient = {
  intercept: (_context: ExecutionContext, next: CallHandler) =>
    next.handle().pipe(timeout({ first: 10, with: () => throwError(() => new RequestTimeoutException()) })),
};

@Controller()
export class ShopController {
  private finishExport = (): void => {};

  constructor(private readonly limits: RateLimitService) {}

  @Get('products')
  products(): void {}

  @Get('health')
  @SkipRateLimit()
  health(): void {}

  @Get('search')
  @RateLimit(1, 60, 'tokenBucket')
  search(): void {}

  @Get('orders')
  @UseGuards(UserGuard)
  @RateLimit({ maxRequests: 1, afterGuards: true, keyFunction: (req) => req.user })
  orders(): void {}

  @Get('login/:password')
  @RateLimit({ maxRequests: 1, strategy: 'slidingWindow', count: 'failures' })
  login(@Param('password') password: string): void {
    if (password !== 'right') throw new UnauthorizedException();
  }

  @Get('account')
  @RateLimit([{ maxRequests: 4 }, { maxRequests: 1, keyFunction: (req) => req.user }])
  account(): void {}

  @Get('export')
  @UseInterceptors(impatient)
  @RateLimit({ strategy: 'concurrency', maxRequests: 1 })
  export(): Promise<void> {
    return new Promise((resolve) => (this.finishExport = resolve));
  }

  @Get('export/finish')
  finish(): void {
    this.finishExport();
  }

  @Get('sms')
  @SkipRateLimit()
  async sms(): Promise<void> {
    await this.limits.enforce('sms:555', { name: 'sms', maxRequests: 1, windowSeconds: 600 });
  }
}
