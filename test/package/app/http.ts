import assert from 'node:assert/strict';
import { assertStatuses, get, NOW_MS, type Setup, test, withApp } from './harness.js';
import { ShopController } from './shop.controller.js';

async function assertRefusal(url: string, policy: string, limit: number, seconds: number): Promise<void> {
  const response = await get(url);
  const names = ['X-RateLimit-Limit', 'X-RateLimit-Remaining', 'X-RateLimit-Reset', 'Retry-After'];
  assert.equal(response.status, 429);
  assert.deepEqual(
    names.map((name) => response.headers.get(name)),
    [limit, 0, NOW_MS / 1000 + seconds, seconds].map(String),
  );
  const body = (await response.json()) as { policy: string; retryAfterSeconds: number };
  assert.deepEqual([body.policy, body.retryAfterSeconds], [policy, seconds]);
}

const CHECKS: Record<string, (url: string) => Promise<void>> = {
  async 'the global limit refuses, with its headers'(url) {
    await assertStatuses(`${url}/products`, [200, 200]);
    await assertRefusal(`${url}/products`, 'default', 2, 60);
  },
  async 'decorators replace and skip the global limit'(url) {
    await assertStatuses(`${url}/search`, [200, 429]);
    await assertStatuses(`${url}/health`, [200, 200, 200]);
  },
  async 'enforce() refuses, with its headers'(url) {
    await assertStatuses(`${url}/sms`, [200]);
    await assertRefusal(`${url}/sms`, 'sms', 1, 600);
  },
  async 'afterGuards sees the user'(url) {
    await assertStatuses(`${url}/orders`, [200, 429], { 'x-user': 'ada' });
    await assertStatuses(`${url}/orders`, [200, 429], { 'x-user': 'bob' });
  },
  async 'count keeps only failures'(url) {
    await assertStatuses(`${url}/login/right`, [200, 200, 200]);
    await assertStatuses(`${url}/login/wrong`, [401, 429]);
  },
};

/** Declares the HTTP checks for one platform or store. */
export function testHttp(title: string, setup: Setup = {}): void {
  for (const [name, check] of Object.entries(CHECKS)) {
    test(`${title}: ${name}`, () => withApp({ ...setup, controllers: [ShopController] }, check));
  }
}
