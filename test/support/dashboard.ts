import { type CanActivate, Controller, type ExecutionContext, Get, Injectable, Post } from '@nestjs/common';
import { byHeader, RateLimit, type RateLimitModuleOptions, SkipRateLimit } from 'nestjs-rate-limits';
import { RateLimitDashboardModule } from 'nestjs-rate-limits/dashboard';
import { type AppOptions, startApp } from './app.js';

export const OPERATOR = { 'X-Operator': 'yes' };
export const SECRET_KEY = 'sk_live_4f9a';

@Injectable()
export class OperatorGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    return context.switchToHttp().getRequest().headers['x-operator'] === 'yes';
  }
}

@Controller('shop')
class ShopController {
  @Get()
  browse() {}

  @Post('orders')
  @RateLimit({ name: 'orders', maxRequests: 2, keyFunction: byHeader('X-Key'), inherit: true })
  order() {}

  @Get('health')
  @SkipRateLimit()
  health() {}
}

/** A shop behind one proxy, with the dashboard: five requests a minute for an address, two orders for a key. */
export async function startShop(options: RateLimitModuleOptions = {}, app: AppOptions = {}) {
  const started = await startApp(
    { maxRequests: 5, trustProxy: true, ...options },
    {
      imports: [RateLimitDashboardModule.forRoot({ guard: OperatorGuard })],
      controllers: [ShopController],
      ...app,
    },
  );
  const { http } = started;
  return {
    ...started,
    browse: (ip: string) => http.get('/shop').set('X-Forwarded-For', ip),
    order: (key: string) => http.post('/shop/orders').set('X-Key', key),
    read: async (path: string) => (await http.get(`/rate-limits/${path}`).set(OPERATOR).expect(200)).body,
    act: (action: string, body: object) => http.post(`/rate-limits/${action}`).set(OPERATOR).send(body),
  };
}
