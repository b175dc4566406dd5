import assert from 'node:assert/strict';
import { RateLimitDashboardModule } from 'nestjs-rate-limits/dashboard';
import { get, test, withApp } from './harness.js';
import { ShopController } from './shop.controller.js';

const imports = [RateLimitDashboardModule.forRoot({ guard: { canActivate: () => true } })];

test('the dashboard serves its page and the routes', () =>
  withApp({ imports, controllers: [ShopController] }, async (url) => {
    assert.match(await (await get(`${url}/rate-limits`)).text(), /^<!doctype html>/i);
    assert.match(
      await (await get(`${url}/rate-limits/routes`)).text(),
      /ShopController\.search[^}]*"paths":\["\/[^"]*search"\]/,
    );
  }));
