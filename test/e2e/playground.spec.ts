import { ManualClock } from 'nestjs-rate-limits/testing';
import { AppModule } from '../../sample-app/app.module.js';
import { startApp } from '../support/app.js';
import { describeInChromium, overflowOf } from '../support/browser.js';

const PASSWORD = 'pässword:with a colon';
const STRATEGIES = ['fixed-window', 'sliding-window', 'token-bucket'];

async function startSample() {
  const clock = new ManualClock();
  const imports = [AppModule.forRoot({ adminPassword: PASSWORD, clock: clock.now })];
  return { ...(await startApp(null, { imports })), clock };
}

it.each(['/admin/rate-limits', '/metrics'])('asks for the password at %s', async (path) => {
  const { http } = await startSample();
  await http
    .get(path)
    .expect(401)
    .expect('WWW-Authenticate', /^Basic/);
  await http.get(path).auth('admin', 'guess').expect(401);
  await http.get(path).auth('root', PASSWORD).expect(401);
  await http.get(path).auth('admin', PASSWORD).expect(200).expect('X-RateLimit-Remaining', '26');
});

it("serves the sample app's metrics", async () => {
  const { http } = await startSample();
  await http.get('/strategies/token-bucket');
  const { text } = await http.get('/metrics').auth('admin', PASSWORD);
  expect(text).toContain('rate_limit_decisions_total{policy="token-bucket",outcome="allowed"} 1\n');
});

describeInChromium('the playground', (visit) => {
  it('draws what each strategy makes of two bursts, and the dashboard agrees', async () => {
    const { url, clock } = await startSample();
    const httpCredentials = { username: 'admin', password: PASSWORD };
    const { page } = await visit(`${url}/playground`, { httpCredentials });
    const burst = async (...admitted: number[]) => {
      await page.getByRole('button', { name: 'Clear' }).click();
      await page.getByRole('button', { name: 'Burst' }).click();
      for (const [index, id] of STRATEGIES.entries()) {
        await page
          .locator(`#${id}`)
          .getByText(`${admitted[index]} admitted ${15 - admitted[index]} refused`)
          .waitFor();
        expect(await page.locator(`#${id} i.admitted`).count()).toBe(admitted[index]);
      }
    };
    clock.advance(8000);
    await burst(10, 10, 10);
    clock.advance(3000);
    await burst(10, 0, 3);

    await page.getByRole('link', { name: 'dashboard' }).click();
    await page.locator('article', { hasText: 'token-bucket' }).getByText('17 refused').waitFor();
  });

  it('sends a steady stream until it is stopped, and fits a phone', async () => {
    const { url } = await startSample();
    const { page, errors } = await visit(`${url}/playground`, { viewport: { width: 360, height: 740 } });
    await page.getByLabel('Rate').selectOption('4');
    await page.getByRole('button', { name: 'Steady stream' }).click();
    await page.locator('#token-bucket i.refused').first().waitFor({ state: 'attached' });
    await page.getByRole('button', { name: 'Steady stream', pressed: true }).click();
    await page.getByRole('button', { name: 'Steady stream', pressed: false }).waitFor();
    await page.locator('#token-bucket').getByText('10 admitted').waitFor();
    expect(await overflowOf(page)).toBe(0);
    expect(errors.filter((error) => !error.includes('429'))).toEqual([]);
  });
});
