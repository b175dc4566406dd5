import { type INestApplication, SetMetadata, UnauthorizedException, VersioningType } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { RateLimitDashboardModule } from 'nestjs-rate-limits/dashboard';
import { map } from 'rxjs';
import { PLATFORMS, startService, statusesOf } from '../support/app.js';
import { OPERATOR, OperatorGuard, startShop } from '../support/dashboard.js';

const CLIENT = '203.0.113.7';
const IMAGE = { 'Sec-Fetch-Site': 'cross-site', 'Sec-Fetch-Dest': 'image' };
const PLAIN_HTTP_IMAGE = { Referer: 'http://elsewhere.example/', Accept: 'image/*' };
const LINK = { ...IMAGE, 'Sec-Fetch-Dest': 'document' };
const PLAIN_HTTP_LINK = { ...PLAIN_HTTP_IMAGE, Accept: 'text/html,*/*' };

const Public = () => SetMetadata('isPublic', true);

it.each([
  [undefined, /Missing guard in RateLimitDashboardModule.forRoot/],
  [{ guard: undefined }, /Missing guard/],
  [{ guard: [] }, /Invalid guard: \[\]/],
  [{ guard: () => true }, /Invalid guard.*AdminGuard/],
  [{ guard: [OperatorGuard, undefined] }, /Invalid guard/],
  [{ guard: OperatorGuard, path: ':tenant/limits' }, /Invalid path/],
  [{ guard: OperatorGuard, decorators: Public() }, /Invalid decorators.*\[Public\(\)\]/],
  [{ guard: OperatorGuard, decorators: [Public] }, /Invalid decorators.*\[Public\(\)\]/],
  [{ guard: OperatorGuard, shared: 'often' }, /Invalid shared/],
  [{ guards: [OperatorGuard] }, /Unknown option guards/],
])('refuses to start with %p', (options: any, message) => {
  expect(() => RateLimitDashboardModule.forRoot(options)).toThrow(message);
});

it('asks for RateLimitModule when the app has none', async () => {
  const imports = [RateLimitDashboardModule.forRoot({ guard: OperatorGuard })];
  await expect(startService(null, { imports })).rejects.toThrow(/Import RateLimitModule.forRoot/);
});

it('stays out of the OpenAPI document', async () => {
  const { app } = await startShop();
  const { paths } = SwaggerModule.createDocument(app, new DocumentBuilder().build());
  expect(Object.keys(paths)).toEqual(['/shop', '/shop/orders', '/shop/health']);
});

describe.each(PLATFORMS)('access to the dashboard on %s', (platform) => {
  it('puts the guard before the page, its JSON and its actions', async () => {
    const { http, browse } = await startShop({}, { platform });
    for (const path of ['', '/overview', '/routes']) await http.get(`/rate-limits${path}`).expect(403);
    for (const action of ['lookup', 'reset', 'block', 'unblock', 'override', 'clear-override'])
      await http.post(`/rate-limits/${action}`).send({ client: CLIENT, seconds: 60 }).expect(403);
    await browse(CLIENT).expect(200);
  });

  it("is left to its own guard by the app's global one, given decorators", async () => {
    const canActivate = (context) => {
      if (Reflect.getMetadata('isPublic', context.getClass())) return true;
      throw new UnauthorizedException();
    };
    const providers = [{ provide: APP_GUARD, useValue: { canActivate } }];
    const imports = [RateLimitDashboardModule.forRoot({ guard: OperatorGuard, decorators: [Public()] })];
    const { http, read } = await startShop({}, { platform, providers, imports });
    await http.get('/shop').expect(401);
    await http.get('/rate-limits/overview').expect(403);
    await read('overview');
  });

  it("does not count an operator's mistakes as failed sign-ins", async () => {
    const { act } = await startShop({}, { platform });
    expect(await statusesOf(35, () => act('lookup', { client: ' ' }))).toEqual(Array(35).fill(400));
  });

  it('serves a page that may load nothing and be framed by nobody', async () => {
    const { http } = await startShop({}, { platform });
    const { headers } = await http
      .get('/rate-limits')
      .set(OPERATOR)
      .expect(200)
      .expect('Content-Type', /html/);
    expect(headers['content-security-policy']).toMatch(/^default-src 'none';.*frame-ancestors 'none'/);
    expect(headers['content-security-policy']).not.toMatch(/unsafe|\*/);
    expect(headers['cache-control']).toBe('no-store');
  });

  it('takes no action for another origin, even with CORS wide open', async () => {
    const configure = (app: INestApplication) => app.enableCors({ origin: true, credentials: true });
    const { act, browse, http, url } = await startShop({}, { platform, configure });
    const block = () => act('block', { client: CLIENT, seconds: 60 });
    for (const headers of [
      { 'Sec-Fetch-Site': 'cross-site' },
      { 'Sec-Fetch-Site': 'same-site', Origin: url },
      { Origin: 'http://127.0.0.1:1' },
      { Origin: 'null' },
      { ...PLAIN_HTTP_LINK, Origin: 'http://elsewhere.example' },
      { ...LINK, 'Sec-Fetch-Dest': 'iframe' },
    ]) {
      await block()
        .set(headers)
        .expect(403, /another origin/);
      await http.get('/rate-limits/overview').set(OPERATOR).set(headers).expect(403);
    }
    await browse(CLIENT).expect(200);
    await block().set({ Origin: url }).expect(200);
    await block().set({ 'Sec-Fetch-Site': 'same-origin', Origin: 'https://public.example' }).expect(200);
    await browse(CLIENT).expect(429);
  });

  it.each([{}, { enabled: false }])(
    'turns other origins away before the charge and the guard, with %j',
    async (options) => {
      const canActivate = jest.fn(() => true);
      const imports = [RateLimitDashboardModule.forRoot({ guard: { canActivate } })];
      const { http, url } = await startShop(options, { platform, imports });
      for (const headers of [IMAGE, PLAIN_HTTP_IMAGE])
        await statusesOf(31, () =>
          http
            .get('/rate-limits')
            .set(headers)
            .expect(403, /another origin/),
        );
      await http.post('/rate-limits/reset').set(LINK).expect(403);
      expect(canActivate).not.toHaveBeenCalled();
      await http.get('/rate-limits/overview').set('Referer', `${url}/rate-limits`).expect(200);
    },
  );

  it.each([LINK, PLAIN_HTTP_LINK])(
    'opens from a link, whose failures have a budget apart (%#)',
    async (link) => {
      const { http, read } = await startShop({}, { platform });
      const follow = () => http.get('/rate-limits').set(link);
      await follow().set(OPERATOR).expect(200);
      expect(await statusesOf(31, follow)).toEqual([...Array(30).fill(403), 429]);
      await read('overview');
    },
  );

  it("does not charge for polling, or count it in the app's figures", async () => {
    const { read, http } = await startShop({}, { platform });
    for (let poll = 0; poll < 40; poll++) await read('overview');
    const { policies } = await read('overview');
    expect(policies.map(({ policy, allowed }: any) => [policy, Math.max(...allowed)])).toEqual([
      ['default', 0],
      ['orders', 0],
    ]);
    await http.get('/shop').expect('X-RateLimit-Remaining', '4');
  });

  it.each<object>([
    { shadow: true, afterGuards: true, skip: () => true, cost: 0, keyFunction: Math.random },
    {
      period: 'month',
      timeZone: 'Asia/Tokyo',
      maxRequests: Infinity,
      count: () => false,
      resetOnSuccess: true,
    },
    { strategy: 'concurrency', leaseSeconds: 1, maxWaitMs: 400_000, blockSeconds: [600, 900] },
  ])("limits guessing, whatever the app's default policy says (%#)", async (lax) => {
    const { http, clock } = await startShop(lax, { platform });
    const signIn = (ip: string) => http.get('/rate-limits').set('X-Forwarded-For', ip);
    expect(await statusesOf(31, () => signIn(CLIENT))).toEqual([...Array(30).fill(403), 429]);
    await signIn(CLIENT).set(OPERATOR).expect(429);
    await signIn('203.0.113.8').set(OPERATOR).expect(200);
    clock.advance(300_000);
    await signIn(CLIENT).set(OPERATOR).expect(200);
  });

  it('cannot be closed by an operator who blocks their own address', async () => {
    const { act, http, read } = await startShop({}, { platform });
    await act('block', { client: '127.0.0.1', seconds: 60 }).expect(200);
    await http.get('/shop').expect(429);
    await read('overview');
  });

  it('works under a global prefix, versioning and an interceptor that wraps responses', async () => {
    const { http } = await startShop(
      {},
      {
        platform,
        imports: [RateLimitDashboardModule.forRoot({ guard: [new OperatorGuard()], path: '/ops/limits/' })],
        configure: (app) =>
          app
            .setGlobalPrefix('api')
            .enableVersioning({ type: VersioningType.URI, defaultVersion: '1' })
            .useGlobalInterceptors({ intercept: (_, next) => next.handle().pipe(map((data) => ({ data }))) }),
      },
    );
    await http
      .get('/api/ops/limits')
      .set(OPERATOR)
      .expect(200, /^<!doctype html>/);
    const { body } = await http.get('/api/ops/limits/overview').set(OPERATOR).expect(200);
    expect(body.store.up).toBe(true);
  });
});
