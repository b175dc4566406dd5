import { type CanActivate, Controller, type ExecutionContext, Get, Injectable, Post } from '@nestjs/common';
import { byHeader, RateLimit, type RateLimitModuleOptions, SkipRateLimit } from 'nestjs-rate-limits';
import { RateLimitDashboardModule } from 'nestjs-rate-limits/dashboard';
import type { Page } from 'playwright-core';
import { type AppOptions, startApp } from './app.js';

export const OPERATOR = { 'X-Operator': 'yes' };
export const AS_OPERATOR = { extraHTTPHeaders: OPERATOR };
export const PHONE = { width: 360, height: 740 };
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
export async function startShop(
  options: RateLimitModuleOptions = {},
  { shared, ...app }: AppOptions & { shared?: boolean } = {},
) {
  const started = await startApp(
    { maxRequests: 5, trustProxy: true, ...options },
    {
      imports: [RateLimitDashboardModule.forRoot({ guard: OperatorGuard, shared })],
      controllers: [ShopController],
      ...app,
    },
  );
  const { http } = started;
  return {
    ...started,
    browse: (ip: string) => http.get('/shop').set('X-Forwarded-For', ip),
    order: (key: string, ip = '127.0.0.1') =>
      http.post('/shop/orders').set('X-Key', key).set('X-Forwarded-For', ip),
    read: async (path: string) => (await http.get(`/rate-limits/${path}`).set(OPERATOR).expect(200)).body,
    act: (action: string, body: object) => http.post(`/rate-limits/${action}`).set(OPERATOR).send(body),
  };
}

export const budgetIn = ({ body }: { body: any }, name: string) =>
  body.budgets.find(({ policy }: any) => policy === name);

export const press = (page: Page, name: string) => page.getByRole('button', { name, exact: true }).click();

export async function lookUp(page: Page, client: string) {
  await page.getByLabel('Client', { exact: true }).fill(client);
  await page.keyboard.press('Enter');
}

/** The last hour's sum for each outcome. */
export const totalsOf = (series: Record<string, number[]>) =>
  Object.fromEntries(
    Object.entries(series).map(([outcome, counts]) => [outcome, counts.reduce((a, b) => a + b)]),
  );
