import { type CanActivate, Controller, type ExecutionContext, Get, Param } from '@nestjs/common';
import { UnauthorizedException, UseGuards } from '@nestjs/common';
import { RateLimit, RateLimitService, SkipRateLimit } from 'nestjs-rate-limits';

export class UserGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const req = context.switchToHttp().getRequest();
    req.user = req.headers['x-user'];
    return req.user !== 'stranger';
  }
}

@Controller()
export class ShopController {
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

  @Get('sms')
  @SkipRateLimit()
  async sms(): Promise<void> {
    await this.limits.enforce('sms:555', { name: 'sms', maxRequests: 1, windowSeconds: 600 });
  }
}
