import { PLATFORMS, statusesOf } from '../support/app.js';
import { describeInChromium, overflowOf } from '../support/browser.js';
import { AS_OPERATOR, budgetIn, lookUp, PHONE, press, SECRET_KEY, startShop } from '../support/dashboard.js';

it.each(PLATFORMS)(
  "overrides a key's maximum, and removes that by its fingerprint, on %s",
  async (platform) => {
    const { act, read, order, clock } = await startShop({}, { platform });
    await act('override', { client: null, policy: 'orders', maxRequests: 1 }).expect(200);
    const { text } = await act('override', {
      client: SECRET_KEY,
      policy: 'orders',
      maxRequests: 3,
      seconds: 600,
      reason: 'Sale',
    });
    expect(text).not.toContain(SECRET_KEY);
    await order(SECRET_KEY).expect('X-RateLimit-Limit', '3');
    await order('other').expect('X-RateLimit-Limit', '1');

    clock.advance(1000);
    const [forAll, own] = (await read('overview')).overrides.listed;
    expect(forAll).toEqual({ policy: 'orders', client: null, maxRequests: 1, leftMs: null, reason: null });
    expect(own).toMatchObject({ maxRequests: 3, leftMs: 599_000, reason: 'Sale' });
    expect(budgetIn(await act('lookup', { client: SECRET_KEY }), 'orders')).toMatchObject({
      maxRequests: 3,
      remaining: 2,
      override: own,
    });

    await act('clear-override', { client: own.client, policy: 'orders' }).expect(200);
    await order(SECRET_KEY).expect(429);
  },
);

it.each([
  [{ policy: 'orders', maxRequests: 1 }, /Send JSON with a client/],
  [{ client: '', policy: 'orders', maxRequests: 1 }, /Give an IP address/],
  [{ client: null, policy: 'order', maxRequests: 1 }, /Invalid policy.*default, orders\./],
  [{ client: null, policy: 'rate-limit-dashboard', maxRequests: 0 }, /Invalid policy/],
  [{ client: null, policy: 'orders' }, /needs the new maximum/],
  [{ client: null, policy: 'orders', maxRequests: 1.5 }, /Invalid maxRequests/],
  [{ client: null, policy: 'orders', maxRequests: 1, seconds: -1 }, /Invalid seconds/],
  [{ client: '10.0.0.0/8', policy: 'default', maxRequests: 1 }, /is a range/],
])('explains the bad override %j, and changes nothing', async (body, message) => {
  const { act, service } = await startShop();
  await act('override', body).expect(400, message);
  expect(await service.overrides()).toEqual([]);
});

describeInChromium('overrides on the page', (visit) => {
  it('sets one for everyone, keeps its reason as text, and removes it', async () => {
    const reason = '<img src=x onerror=alert(1)> "sale"';
    const { url, browse, logs } = await startShop();
    const { page } = await visit(`${url}/rate-limits`, { ...AS_OPERATOR, viewport: PHONE });
    await page.getByText('No traffic').waitFor();
    await press(page, 'Override for everyone');
    await page.getByLabel('New maximum').fill('lots');
    await page.getByLabel('Expires after').fill('soon');
    await page.getByLabel('Reason').fill(reason);
    await press(page, 'Save');
    await page.getByRole('dialog').getByText('with its unit').waitFor();
    await page.getByLabel('Expires after').fill('1 hour and 30m');
    await press(page, 'Save');
    await page.getByRole('dialog').getByText("The new maximum cannot be 'lots'").waitFor();
    await page.getByLabel('New maximum').fill('1,000');
    await press(page, 'Save');

    await page.locator('#overrides').getByText(`maximum 1,000 · 1 h 30 min left · ${reason}`).waitFor();
    await page.locator('#routes').getByText('Overridden: maximum 1,000').first().waitFor();
    await browse('203.0.113.7').expect('X-RateLimit-Limit', '1000');
    expect([await page.locator('img').count(), await overflowOf(page)]).toEqual([0, 0]);
    expect(logs.join()).toContain(JSON.stringify(reason));

    await press(page, 'Remove');
    await page.locator('#overrides li').waitFor({ state: 'detached' });
    await browse('203.0.113.7').expect('X-RateLimit-Limit', '5');
  });

  it('takes the limit off one client from its report', async () => {
    const { url, order } = await startShop();
    await statusesOf(3, () => order(SECRET_KEY));
    const { page, errors } = await visit(`${url}/rate-limits`, AS_OPERATOR);
    await lookUp(page, SECRET_KEY);
    await page.locator('#used').getByRole('button', { name: 'Override' }).click();
    await page.getByLabel('New maximum').fill('Unlimited');
    await page.keyboard.press('Enter');
    await page.locator('#used').getByText('Overridden for this client: no limit · until removed').waitFor();
    await page.locator('#used').getByText('2 spent').waitFor();
    await order(SECRET_KEY).expect(201);
    await press(page, 'Remove override');
    await page.getByText('0 of 2 left Refused for 1 min').waitFor();
    expect(errors).toEqual([]);
  });
});
