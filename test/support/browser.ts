import { type Browser, type BrowserContextOptions, chromium, type Page } from 'playwright-core';
import { describeIfInstalled } from './left-out.js';

const FLAGS = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];

export interface Visit {
  page: Page;
  /** Uncaught errors, and what the console reports, such as a breach of the page's CSP. */
  errors: string[];
  /** Every URL that the page has asked for. */
  urls: string[];
}

/** A describe block with a Chromium. `visit` opens a URL in a fresh profile, which is closed after the test. */
export function describeInChromium(
  title: string,
  body: (visit: (url: string, options?: BrowserContextOptions) => Promise<Visit>) => void,
): void {
  describeIfInstalled('chromium', title, (executablePath) => {
    let browser: Browser;
    beforeAll(async () => {
      browser = await chromium.launch({ executablePath, args: FLAGS });
    });
    afterEach(() => Promise.all(browser.contexts().map((context) => context.close())));
    afterAll(() => browser?.close());

    body(async (url, options) => {
      const page = await (await browser.newContext(options)).newPage();
      const visit: Visit = { page, errors: [], urls: [] };
      page.on('pageerror', (error) => visit.errors.push(error.message));
      page.on('console', (message) => message.type() === 'error' && visit.errors.push(message.text()));
      page.on('request', (request) => visit.urls.push(request.url()));
      await page.goto(url);
      return visit;
    });
  });
}

/** How far a page runs past the right edge of its window. */
export function overflowOf(page: Page): Promise<number> {
  return page.evaluate('document.documentElement.scrollWidth - document.documentElement.clientWidth');
}
