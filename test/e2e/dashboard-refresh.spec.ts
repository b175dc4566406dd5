import { once } from 'node:events';
import type { Locator } from 'playwright-core';
import { statusesOf } from '../support/app.js';
import { describeInChromium } from '../support/browser.js';
import { AS_OPERATOR, lookUp, PHONE, press, startShop } from '../support/dashboard.js';
import { eventually } from '../support/eventually.js';

const CLIENT = '203.0.113.7';

async function expectInPlace(control: Locator, change: () => Promise<unknown>) {
  const before = (await control.boundingBox())!;
  await change();
  const after = (await control.boundingBox())!;
  expect(Math.hypot(after.x - before.x, after.y - before.y)).toBeLessThan(1);
}

describeInChromium('the dashboard page over time', (visit) => {
  it.each(['hover', 'focus'] as const)(
    'leaves a control in place on %s, as rows and hints arrive',
    async (use) => {
      const { url, browse, order } = await startShop();
      await statusesOf(6, () => browse(CLIENT));
      const { page } = await visit(`${url}/rate-limits`, AS_OPERATOR);
      const control = page.locator('#refused').getByRole('button', { name: CLIENT });
      await control[use]();
      await expectInPlace(control, async () => {
        await statusesOf(60, () => browse('203.0.113.8'));
        await order('a');
        await page.getByText('Most traffic falls in one budget').waitFor();
        await page.locator('article', { hasText: 'orders' }).waitFor();
      });
      expect(await control.evaluate((element, state) => element.matches(`:${state}`), use)).toBe(true);

      await page.getByRole('heading', { name: 'Most refused' }).click();
      await page.locator('#refused li:first-child', { hasText: '203.0.113.8' }).waitFor();
    },
  );

  it('keeps a row that has ended under the pointer, and no longer acts on it', async () => {
    const { url, act, clock, logs } = await startShop();
    await act('block', { client: CLIENT, seconds: 600 });
    await act('block', { client: '203.0.113.8', seconds: 900 });
    const { page } = await visit(`${url}/rate-limits`, AS_OPERATOR);
    const lift = page.locator('#blocks li', { hasText: CLIENT }).getByRole('button', { name: 'Lift' });
    await lift.hover();
    await expectInPlace(lift, async () => {
      clock.advance(600_000);
      await page.locator('#blocks .gone').waitFor();
    });
    await lift.click();
    await page.getByRole('heading', { name: 'Active blocks' }).click();
    await lift.waitFor({ state: 'detached' });
    expect(logs.filter((line) => line.includes('lift'))).toEqual([]);
  });

  it('refreshes a look-up, and takes its buttons away while another is under way', async () => {
    const { url, browse } = await startShop();
    await browse(CLIENT);
    const { page } = await visit(`${url}/rate-limits`, AS_OPERATOR);
    await lookUp(page, CLIENT);
    await page.getByText('4 of 5 left').waitFor();
    await browse(CLIENT);
    await page.getByText('3 of 5 left').waitFor();

    await page.route('**/lookup', () => {});
    await lookUp(page, '203.0.113.8');
    await page.getByText('Looking up…').waitFor();
    expect(await page.locator('#report').isVisible()).toBe(false);
  });

  it('marks its figures stale while the app is gone, says so in view on a phone, and recovers', async () => {
    const { url, app, browse } = await startShop();
    await browse(CLIENT);
    const { page } = await visit(`${url}/rate-limits`, { ...AS_OPERATOR, viewport: PHONE });
    await lookUp(page, CLIENT);
    await page.getByText('4 of 5 left').waitFor();
    await app.close();

    await page
      .locator('.stale')
      .getByText('not live. The app cannot be reached. The page keeps trying.')
      .waitFor();
    await page.locator('#used').getByRole('button', { name: 'Reset' }).click();
    const failure = page.getByText('The app cannot be reached. The change may or may not have been made.');
    const { y, height } = (await failure.boundingBox())!;
    expect([y > 0, y + height < PHONE.height]).toEqual([true, true]);
    await press(page, 'Dismiss');

    const server = (await startShop()).app.getHttpServer();
    await once(server.close(), 'close');
    server.listen(Number(new URL(url).port), '127.0.0.1');
    await page.getByText('No traffic: default, orders').waitFor();
    await eventually(async () => expect(await page.locator('.stale').count()).toBe(0));
    expect(await page.locator('#used li').count()).toBe(0);
  });

  it('says that it is waiting when the app is slow', async () => {
    const { url } = await startShop();
    const { page } = await visit(`${url}/rate-limits`, AS_OPERATOR);
    await page.getByText('No traffic').waitFor();
    await page.route('**/overview', () => {});
    await page.locator('.stale').getByText('Waiting for the app to answer.').waitFor();
  });
});
