import { ManualClock } from 'nestjs-rate-limits/testing';
import type { Page } from 'playwright-core';
import { serveApiDocs } from '../../sample-app/api-docs.js';
import { AppModule } from '../../sample-app/app.module.js';
import { startApp, statusesOf } from '../support/app.js';
import { describeInChromium, overflowOf } from '../support/browser.js';
import { eventually } from '../support/eventually.js';
import { startRelay } from '../support/relay.js';

const PASSWORD = 'pässword:with a colon';
const STRATEGIES = ['fixed-window', 'sliding-window', 'token-bucket'];

async function startSample() {
  const clock = new ManualClock();
  const imports = [AppModule.forRoot({ adminPassword: PASSWORD, clock: clock.now })];
  return { ...(await startApp(null, { imports, configure: serveApiDocs })), clock };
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

it.each([
  ['*/*', /json/],
  ['application/json, text/html', /json/],
  ['image/png', /json/],
  ['text/html,application/xhtml+xml,*/*;q=0.8', /html/],
])('answers / to Accept: %s with %s', async (accept, type) => {
  const { http } = await startSample();
  await http.get('/').set('Accept', accept).expect(200).expect('Content-Type', type).expect('Vary', 'Accept');
});

it("serves only the playground's own files", async () => {
  const { http } = await startSample();
  await http
    .get('/playground/lane.mjs')
    .expect(200)
    .expect('Content-Type', /javascript/);
  await http.get('/playground/playground.module.ts').expect(404);
});

const press = (page: Page, name: string) => page.getByRole('button', { name }).click();

describeInChromium('the home page', (visit) => {
  it.each([
    ['Playground', 'Burst of 15'],
    ['Dashboard', 'Most refused'],
    ['API docs', '/strategies/token-bucket'],
  ])('leads to the %s', async (name, text) => {
    const { url } = await startSample();
    const { page, urls } = await visit(url, { httpCredentials: { username: 'admin', password: PASSWORD } });
    await page.getByRole('link', { name }).click();
    await page.getByText(text).first().waitFor();
    expect(urls.filter((each) => !each.startsWith(url))).toEqual([]);
  });
});

describe('the API docs', () => {
  async function operationsOf() {
    const { http } = await startSample();
    const { body } = await http.get('/docs-json');
    const operations = Object.entries<any>(body.paths).flatMap(([path, item]) =>
      Object.entries<any>(item).map(([method, operation]) => ({ path, method, ...operation })),
    );
    return { http, operations, at: (path) => operations.find((each) => each.path === path) };
  }

  it('have a summary for each route, and a padlock exactly where a call without credentials gets 401', async () => {
    const { http, operations } = await operationsOf();

    expect(operations).toHaveLength(13);
    for (const { path, method, summary, security, responses } of operations) {
      const { status } = await http[method](path);
      expect({ path, summary }).toEqual({ path, summary: expect.any(String) });
      expect([path, Boolean(security)]).toEqual([path, status === 401 && path !== '/login']);
      expect(responses).toHaveProperty(String(status));
    }
  });

  it('say what is true of the limits', async () => {
    const { http, at } = await operationsOf();

    expect(JSON.stringify(at('/health'))).not.toMatch(/flood|429|RateLimit/);
    expect(at('/').description).toContain('(flood)');
    expect(at('/api/completions').description).toContain('needs 100 to start, and that estimate');
    expect(at('/api/export').description).toContain('A request costs 10.');

    const { maxRequests, policy } = at('/sms')['x-rate-limits'].at(-1);
    const send = () => http.post('/sms').send({ phone: '1' });
    await statusesOf(maxRequests, () => send().expect(201));
    expect((await send()).body.policy).toBe(policy);
    expect(at('/sms').description).toContain('3 requests per 10 minutes for each phone number');
  });
});

describeInChromium('the API docs in a browser', (visit) => {
  it('can try each route that takes a body', async () => {
    const { url } = await startSample();
    const { page, errors } = await visit(`${url}/docs`);
    await page.getByRole('button', { name: 'Authorize', exact: true }).click();
    await page.locator('#api_key_value').fill('free-key');
    await page.getByRole('button', { name: 'Apply credentials' }).first().click();
    await page.getByRole('button', { name: 'Close' }).first().click();

    for (const [path, answer] of [
      ['/login', '"welcome": "alice"'],
      ['/sms', '"remaining": 2'],
      ['/api/completions', 'one token for each word'],
    ]) {
      const block = page.locator('.opblock', { has: page.locator(`[data-path="${path}"]`) });
      await block.locator('.opblock-summary-control').click();
      await block.getByRole('button', { name: 'Try it out' }).click();
      await block.locator('textarea').waitFor();
      await block.getByRole('button', { name: 'Execute' }).click();
      expect(await block.locator('.live-responses-table').innerText()).toContain(answer);
    }
    expect(errors).toEqual([]);
  });
});

describeInChromium('the playground', (visit) => {
  /** The page and the app on one manual clock. */
  async function openOnClock() {
    const { url, clock } = await startSample();
    const { page } = await visit(url);
    await page.clock.setFixedTime(clock.now());
    await page.goto(`${url}/playground`);
    const advance = (ms: number) => (clock.advance(ms), page.clock.setFixedTime(clock.now()));
    return { page, advance };
  }

  it('sends one request at a time, with what is left and a wait that counts down', async () => {
    const { page, advance } = await openOnClock();
    const lane = page.locator('#sliding-window');
    await press(page, 'Send one');
    await lane.getByText('admitted, 9 of 10 left.').waitFor();
    await advance(1000);
    await press(page, 'Burst');
    await lane.getByText('refused, 0 of 10 left. Wait 9 s.').waitFor();
    await lane.getByText('10 admitted 6 refused').waitFor();
    await advance(6000);
    await lane.getByText('Wait 3 s.').waitFor();
    await advance(3000);
    await lane.getByText('The wait is over.').waitFor();
  });

  it('clears the last answer with the chart', async () => {
    const { page } = await openOnClock();
    await press(page, 'Send one');
    for (const id of STRATEGIES) await page.locator(`#${id}`).getByText('9 of 10 left').waitFor();
    await press(page, 'Clear chart');

    for (const id of STRATEGIES) await page.locator(`#${id}`).getByText('Nothing sent yet.').waitFor();
  });

  it('fits a screen of 1280 by 800 whole', async () => {
    const { page } = await openOnClock();
    await page.setViewportSize({ width: 1280, height: 800 });
    await press(page, 'Burst');
    await page.locator('#token-bucket').getByText('5 refused').waitFor();

    expect(await page.evaluate('document.documentElement.scrollHeight')).toBe(800);
  });

  it('keeps its cards still on a phone, whatever they say', async () => {
    const { page, advance } = await openOnClock();
    await page.setViewportSize({ width: 360, height: 740 });
    const heights = () => page.locator('section').evaluateAll((all) => all.map((card) => card.clientHeight));
    await page.getByText('Nothing sent yet.').last().waitFor();
    const atFirst = await heights();

    await press(page, 'Burst');
    for (const id of STRATEGIES) await page.locator(`#${id}`).getByText('10 admitted 5 refused').waitFor();
    expect(await heights()).toEqual(atFirst);
    await advance(10_000);
    await page.locator('#sliding-window').getByText('The wait is over.').waitFor();
    expect(await heights()).toEqual(atFirst);
  });

  it('draws a burst that was decided late where the limit had room for it', async () => {
    const { page, advance } = await openOnClock();
    await press(page, 'Burst');
    for (const id of STRATEGIES) await page.locator(`#${id}`).getByText('10 admitted 5 refused').waitFor();

    let arrive!: () => void;
    const arrival = new Promise<void>((resolve) => (arrive = resolve));
    await advance(9000);
    await page.route('**/strategies/*', async (route) => (await arrival, route.continue()));
    await press(page, 'Burst');
    await advance(1000);
    arrive();

    const timesIn = async (id: string) => {
      await page.locator(`#${id}`).getByText('20 admitted').waitFor();
      const marks = page.locator(`#${id} i.admitted`);
      return marks.evaluateAll((all) => all.map((mark) => Number(mark.style.getPropertyValue('--at'))));
    };
    const times = (first: number, second: number[]) => [...Array(10).fill(first), ...second];
    expect(await timesIn('fixed-window')).toEqual(times(0, Array(10).fill(10)));
    expect(await timesIn('sliding-window')).toEqual(times(0, Array(10).fill(10)));
    expect(await timesIn('token-bucket')).toEqual(times(0, [...Array(9).fill(9), 10]));
  });

  it('says when the app is frozen or gone, goes on when it is back, and stops on request', async () => {
    const relay = await startRelay((await startSample()).url);
    try {
      const { page } = await visit(`${relay.url}playground`);
      const alert = () => page.getByRole('alert').innerText();
      const marks = () => page.locator('#token-bucket i').count();
      relay.losesRequests = true;
      await press(page, 'Steady stream');
      await eventually(async () => expect(await alert()).toMatch(/^The app did not answer in 5 seconds/));
      relay.losesRequests = false;
      await eventually(async () => expect(await marks()).toBeGreaterThan(0));
      expect(await alert()).toBe('');

      relay.onRequest = relay.cut;
      await eventually(async () => expect(await alert()).toMatch(/^The app cannot be reached/));
      await press(page, 'Stop');
      await page.getByRole('button', { name: 'Steady stream', pressed: false }).waitFor();
      relay.onRequest = undefined;
      await eventually(async () => expect(await alert()).toBe(''));
    } finally {
      await relay.close();
    }
  });

  it('has controls of 44 px on a phone, which a keyboard reaches in order', async () => {
    const { url } = await startSample();
    const { page } = await visit(`${url}/playground`, {
      viewport: { width: 360, height: 740 },
      colorScheme: 'dark',
    });
    for (const control of await page.locator('button, select, a').all()) {
      await page.keyboard.press('Tab');
      expect(await control.evaluate((element) => element.matches(':focus-visible'))).toBe(true);
      const { width, height } = (await control.boundingBox())!;
      expect(Math.min(width, height)).toBeGreaterThanOrEqual(44);
    }
    await page.getByRole('button', { name: 'Send one' }).press('Enter');
    await page.locator('#fixed-window').getByText('1 admitted').waitFor();
  });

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
