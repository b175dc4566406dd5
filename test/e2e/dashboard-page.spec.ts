import { MemoryStore } from '../../src/stores/memory/memory-store.js';
import { PLATFORMS, startApp, statusesOf } from '../support/app.js';
import { describeInChromium, overflowOf } from '../support/browser.js';
import { AS_OPERATOR, lookUp, press, SECRET_KEY, startShop } from '../support/dashboard.js';
import { eventually } from '../support/eventually.js';

const CLIENT = '203.0.113.7';

describeInChromium('the dashboard page', (visit) => {
  it.each(PLATFORMS)('follows traffic, and lets a refused client back in, on %s', async (platform) => {
    const { url, http } = await startShop({}, { platform, configure: (app) => app.setGlobalPrefix('api') });
    const order = () => http.post('/api/shop/orders').set('X-Key', SECRET_KEY);
    const { page, errors, urls } = await visit(`${url}/api/rate-limits`, AS_OPERATOR);
    await page.getByText('No traffic: default, orders').waitFor();
    expect(await page.locator('#routes li').nth(1).innerText()).toMatch(/POST.*\/shop\/orders.*2 per 60 s/s);

    expect(await statusesOf(3, order)).toEqual([201, 201, 429]);
    await page.locator('article', { hasText: 'orders' }).getByText('1 refused').waitFor();
    await page.locator('#refused').getByRole('button', { name: 'key:' }).click();
    await page.getByText('0 of 2 left Refused for 1 min').waitFor();
    await page.locator('#used').getByRole('button', { name: 'Reset' }).click();
    await page.getByText('Reset orders.').waitFor();
    await order().expect(201);

    expect(await page.content()).not.toContain(SECRET_KEY);
    expect(urls.filter((each) => !each.startsWith(`${url}/api/rate-limits`))).toEqual([]);
    expect(errors).toEqual([]);
  });

  it('blocks a typed key, which reaches no URL', async () => {
    const { url, order } = await startShop();
    const { page, urls } = await visit(`${url}/rate-limits/`, AS_OPERATOR);
    await page.getByLabel('Client', { exact: true }).fill(SECRET_KEY);
    await page.keyboard.press('Enter');
    await page.getByLabel('Length of a block').selectOption('300');
    await page.getByRole('button', { name: 'Block all' }).click();
    await page.getByRole('button', { name: 'Confirm' }).click();
    await page
      .getByText(/Blocked key:\w+ under orders for 5 min. It stops no request under default./)
      .waitFor();
    await order(SECRET_KEY).expect(429).expect('Retry-After', '300');
    expect(urls.join()).not.toContain(SECRET_KEY);

    await page.getByLabel('Client', { exact: true }).fill('key:0123456789');
    await page.keyboard.press('Enter');
    await page.getByText('not tracking').waitFor();
    expect(await page.getByRole('button', { name: 'Block all' }).isVisible()).toBe(false);
  });

  it('blocks for any length, says when a longer block stands, and asks before acting on every budget', async () => {
    const { url, browse } = await startShop();
    await browse(CLIENT);
    const { page } = await visit(`${url}/rate-limits`, AS_OPERATOR);
    const blockFor = async (length: string) => {
      await page.getByLabel('Another length').fill(length);
      await page.locator('#used').getByRole('button', { name: 'Block' }).click();
    };
    await lookUp(page, CLIENT);
    await page.getByLabel('Length of a block').selectOption('Another length…');
    await blockFor('90');
    await page.getByText('with its unit').waitFor();
    await blockFor('2h 30 min');
    await page.getByText(`Blocked ${CLIENT} under default for 2 h 30 min.`).waitFor();
    await blockFor('90s');
    await page.getByText('A longer block under default stands.').waitFor();

    await press(page, 'Reset all');
    await press(page, 'Cancel');
    await browse(CLIENT).expect(429).expect('Retry-After', '9000');
    await page.locator('#blocks').getByRole('button', { name: 'Lift' }).click();
    await page.getByText('4 of 5 left').waitFor();
  });

  it("leads from a key's refusals to the address behind them", async () => {
    const { url, order } = await startShop();
    await statusesOf(4, () => order(SECRET_KEY, CLIENT));
    const { page } = await visit(`${url}/rate-limits`, AS_OPERATOR);
    await page.locator('#refused').getByRole('button', { name: 'key:' }).click();
    await page.getByText(`came from ${CLIENT} (2). Blocking the key shuts out its owner.`).waitFor();
    await page.locator('#report').getByRole('button', { name: CLIENT }).click();
    await page.getByText('3 of 5 left').waitFor();
    await press(page, 'Block all');
    await press(page, 'Confirm');
    await page.getByText('Under orders, that stops only its requests without a key.').waitFor();
  });

  it("counts requests in its totals, shadow refusals and the 503s of 'deny' included", async () => {
    let isDown = false;
    const memory = new MemoryStore(100, undefined);
    const execute = async (command) => (isDown ? Promise.reject(new Error('gone')) : memory.execute(command));
    const policies = { trial: { maxRequests: 1, shadow: true } };
    const { url, browse } = await startShop({
      storage: { execute },
      onStoreError: 'deny',
      policies,
      limits: ['default', 'trial'],
    });
    await statusesOf(7, () => browse(CLIENT));
    isDown = true;
    await statusesOf(3, () => browse('203.0.113.8').expect(503));
    memory.close();

    const { page } = await visit(`${url}/rate-limits`, AS_OPERATOR);
    await page.getByText('The store is down').waitFor();
    expect(await page.locator('#tiles').innerText()).toMatch(
      /^Allowed\s+1\s+10% of requests\s+Refused\s+2\s.*Shadow-refused\s+4\s.*Unavailable \(503\)\s+3\s.*Store\s+Down/s,
    );
  });

  it('finds a route as it is typed', async () => {
    const { url } = await startShop({}, { configure: (app) => app.setGlobalPrefix('api/:tenant') });
    const { page } = await visit(`${url}/api/a/rate-limits`, AS_OPERATOR);
    await page.locator('#routes li').first().waitFor();
    for (const [typed, count] of [
      ['POST /api/:tenant/shop/orders', 1],
      [' post  https://shop.example/api/acme/shop/orders/?x=1', 1],
      ['GET /shop/orders', 0],
      ['get shop', 2],
    ] as const) {
      await page.getByLabel('Filter routes').fill(typed);
      expect(await page.locator('#routes li').count()).toBe(count);
    }
  });

  it('keeps names as text, and fits a phone', async () => {
    const name = `</script><img src=x onerror=alert(1)>${'x'.repeat(80)}`;
    const { url, browse } = await startShop({ policies: { [name]: {} }, limits: [name] });
    await statusesOf(50, () => browse('10.0.0.4'));
    const { page, errors } = await visit(`${url}/rate-limits`, {
      ...AS_OPERATOR,
      viewport: { width: 360, height: 740 },
    });
    await page.locator('#hints').getByRole('button', { name: '10.0.0.4' }).click();
    for (const part of ['#hints', '#charts', '#refused', '#used', '#routes'])
      await page.locator(part).getByText(name).first().waitFor();
    expect(await page.locator('#hints').innerText()).toContain('set trustProxy');
    expect(await page.locator('img').count()).toBe(0);
    expect(await overflowOf(page)).toBe(0);
    expect(errors).toEqual([]);
  });

  it('keeps the focus on a client whose count is rising', async () => {
    const { url, browse } = await startShop();
    await statusesOf(6, () => browse('203.0.113.7'));
    const { page } = await visit(`${url}/rate-limits`, AS_OPERATOR);
    await page.locator('#refused button').focus();
    await browse('203.0.113.7');
    await page.locator('#refused strong', { hasText: '2' }).waitFor();
    await page.keyboard.press('Enter');
    await page.getByText('0 of 5 left').waitFor();
  });

  it('says so when the operator has been signed out', async () => {
    const { url } = await startShop();
    const { page } = await visit(`${url}/rate-limits`, AS_OPERATOR);
    await page.context().setExtraHTTPHeaders({});
    await eventually(async () =>
      expect(await page.getByRole('alert').innerText()).toMatch(/not live. Reload/),
    );
  });

  it("ignores another origin's page in the operator's browser", async () => {
    const { url, browse } = await startShop({}, { configure: (app) => app.enableCors({ origin: true }) });
    const other = await startApp();
    const { page } = await visit(other.url, AS_OPERATOR);
    const status = await page.evaluate(async (target) => {
      const body = new URLSearchParams({ client: '203.0.113.7', seconds: '60' });
      const response = await fetch(target, { method: 'POST', body });
      return `${response.status} ${await response.text()}`;
    }, `${url}/rate-limits/block`);
    expect(status).toMatch(/^403.*another origin/);
    await browse('203.0.113.7').expect(200);
  });
});
