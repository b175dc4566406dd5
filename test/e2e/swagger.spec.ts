import { All, Controller, Get, Module, Post, Version, VersioningType } from '@nestjs/common';
import { NestFactory, RouterModule } from '@nestjs/core';
import {
  ApiOperation,
  ApiResponse,
  ApiTags,
  DocumentBuilder,
  type SwaggerDocumentOptions,
  SwaggerModule,
} from '@nestjs/swagger';
import { RateLimit, RateLimitModule, type RateLimitModuleOptions, SkipRateLimit } from 'nestjs-rate-limits';
import { addRateLimitsToOpenApi } from 'nestjs-rate-limits/swagger';
import { type AppOptions, PLATFORMS, startApp } from '../support/app.js';

const HEADERS = ['X-RateLimit-Limit', 'X-RateLimit-Remaining', 'X-RateLimit-Reset'];
const config = new DocumentBuilder().build();

/** The document as a client downloads it. */
async function documentOf(
  options: RateLimitModuleOptions,
  { configure, ...rest }: AppOptions,
  swagger?: SwaggerDocumentOptions,
) {
  const started = await startApp(options, {
    ...rest,
    configure(app) {
      configure?.(app);
      const document = addRateLimitsToOpenApi(app, SwaggerModule.createDocument(app, config, swagger));
      SwaggerModule.setup('docs', app, document, { ui: false });
    },
  });
  const { body: document } = await started.http.get('/docs-json').expect(200);
  return { ...started, document, paths: document.paths };
}

/** The maximums that the document gives each GET. */
function maximumsIn(paths: Record<string, any>) {
  return Object.fromEntries(
    Object.entries(paths).map(([path, { get }]) => [
      path,
      get['x-rate-limits']?.map((limit: any) => limit.maxRequests),
    ]),
  );
}

function controllerWith(decorator: MethodDecorator = () => {}, path = 'items') {
  @Controller(path)
  class ItemsController {
    @Get() @decorator list() {}
  }
  return ItemsController;
}

function moduleWith(...controllers: any[]) {
  @Module({ controllers })
  class FeatureModule {}
  return FeatureModule;
}

async function operationWith(options: RateLimitModuleOptions, decorator?: MethodDecorator) {
  return (await documentOf(options, { controllers: [controllerWith(decorator)] })).paths['/items'].get;
}

describe('addRateLimitsToOpenApi', () => {
  it.each(PLATFORMS)('describes the responses that %s really sends', async (platform) => {
    const controllers = [controllerWith(RateLimit(1, 60))];
    const { document, paths, http } = await documentOf(
      { ietfHeaders: 'draft-10' },
      { controllers, platform },
    );
    const { responses } = paths['/items'].get;
    const [admitted, refused] = [await http.get('/items'), await http.get('/items')];
    for (const { status, headers } of [admitted, refused]) {
      const sent = Object.keys(headers).filter((name) => /ratelimit|retry/.test(name));
      const listed = Object.keys(responses[status].headers).map((name) => name.toLowerCase());
      expect(listed.sort()).toEqual(sent.sort());
    }
    const name = responses[429].content['application/json'].schema.$ref.replace('#/components/schemas/', '');
    expect(document.components.schemas[name].required).toEqual(Object.keys(refused.body));
  });

  it('lists the enforced limits, in words and as data', async () => {
    const operation = await operationWith(
      { policies: { plan: { maxRequests: () => 5, windowSeconds: 86_400, cost: 10 } } },
      RateLimit([
        { name: '<b>burst</b>', maxRequests: 1000, windowSeconds: 1.5, strategy: 'tokenBucket' },
        'plan',
        { name: 'login', maxRequests: 1, windowSeconds: 900, count: 'failures', blockSeconds: 3600 },
        { name: 'trial', shadow: true },
      ]),
    );
    expect(operation.description.split('\n').slice(2)).toEqual([
      '- 1,000 requests per 1.5 seconds (\\<b\\>burst\\</b\\>).',
      '- A varying number of units per day (plan). A request costs 10.',
      '- 1 request per 15 minutes (login). Only failures count. Going over blocks the client for 1 hour.',
    ]);
    expect(operation['x-rate-limits']).toEqual([
      { policy: '<b>burst</b>', maxRequests: 1000, windowSeconds: 1.5, strategy: 'tokenBucket', cost: 1 },
      { policy: 'plan', maxRequests: null, windowSeconds: 86_400, strategy: 'fixedWindow', cost: 10 },
      expect.objectContaining({ policy: 'login', count: 'failures', blockSeconds: 3600 }),
    ]);
  });

  const MINUTE = { maxRequests: 5, windowSeconds: 60, strategy: 'fixedWindow' };
  const MONTH = { maxRequests: 5, strategy: 'fixedWindow', period: 'month' };

  it.each<[RateLimitModuleOptions, object, string]>([
    [
      { period: 'month' },
      { ...MONTH, timeZone: 'UTC' },
      '5 requests per month (default). It starts over at midnight on the 1st, in UTC.',
    ],
    [
      { period: 'month', anchor: Date.UTC(2027, 0, 31), timeZone: 'America/New_York' },
      { ...MONTH, timeZone: 'America/New_York', anchor: '2027-01-31T00:00:00.000Z' },
      '5 requests per month (default). Each month is counted from 2027-01-31T00:00:00.000Z, in America/New\\_York.',
    ],
    [
      { period: 'month', anchor: () => 0, timeZone: () => 'UTC' },
      { ...MONTH, timeZone: null, anchor: null },
      "5 requests per month (default). Each month is counted from the client's own start date, in the client's time zone.",
    ],
    [
      { period: 'month', anchor: '2027-03-01', timeZone: 'Asia/Tokyo', maxRequests: 5_000_000_000n },
      { ...MONTH, maxRequests: 5e9, timeZone: 'Asia/Tokyo', anchor: '2027-03-01T00:00:00.000' },
      '5,000,000,000 requests per month (default). Each month is counted from 2027-03-01T00:00:00.000, in Asia/Tokyo.',
    ],
    [
      { windowSeconds: () => 60 },
      { maxRequests: 5, strategy: 'fixedWindow', computedWindow: true },
      '5 requests per window, whose length varies (default).',
    ],
    [
      { maxRequests: Infinity },
      { unlimited: true, windowSeconds: 60, strategy: 'fixedWindow' },
      'Unlimited requests per minute (default).',
    ],
    [
      { strategy: 'slidingWindow', resolutionSeconds: 10 },
      { ...MINUTE, strategy: 'slidingWindow', resolutionSeconds: 10 },
      '5 requests per minute (default). A request may count for up to 10 seconds longer.',
    ],
    [
      { strategy: 'concurrency', maxWaitMs: 1500 },
      { maxRequests: 5, strategy: 'concurrency', maxWaitMs: 1500 },
      '5 requests at a time (default). A request waits up to 1.5 seconds for room.',
    ],
    [
      { blockSeconds: [60, 3600] },
      { ...MINUTE, blockSeconds: 60, blockStepsSeconds: [60, 3600] },
      '5 requests per minute (default). Going over blocks the client for 1 minute, then 1 hour.',
    ],
    [
      { count: () => true },
      { ...MINUTE, count: 'custom' },
      '5 requests per minute (default). Whether a request counts depends on its outcome.',
    ],
    [
      { edgeLimits: ['default'], limits: [] },
      { ...MINUTE, edge: true },
      '5 requests per minute (default). Every request to this server counts.',
    ],
  ])('describes %j', async (options, entry, words) => {
    const operation = await operationWith({ maxRequests: 5, ...options });
    expect(operation['x-rate-limits']).toEqual([{ policy: 'default', cost: 1, ...entry }]);
    expect(operation.description).toBe(`**Rate limits**\n\n- ${words}`);
  });

  it.each<[string, (req: any) => unknown, string | undefined]>([
    ['its path', (req) => req.url === '/items', undefined],
    ['its method', ({ method }) => method === 'GET', undefined],
    ['another path', (req) => req.url === '/health', ''],
    ['a header', (req) => !req.headers?.key, ' Some requests may be exempt.'],
    [
      'a user, and throws without one',
      (req) => req.url === '/items' && req.user.isAdmin,
      ' Some requests may be exempt.',
    ],
    ['a look-up', async (req) => req.url === '/items' && req.user.isAdmin, ' Some requests may be exempt.'],
    ['something besides the request', () => true, ' Some requests may be exempt.'],
  ])('follows a skip that goes by %s', async (_title, skip, more) => {
    const words = (own: string) =>
      more === undefined ? undefined : `**Rate limits**\n\n- 60 requests per minute (default).${own}${more}`;

    expect((await operationWith({ skip })).description).toBe(words(''));
    expect((await operationWith({ skip, limits: [], edgeLimits: 'default' })).description).toBe(
      words(' Other paths share this budget.'),
    );
  });

  it('promises no 429 and no headers for a limit that only counts', async () => {
    expect((await operationWith({ maxRequests: Infinity })).responses).toEqual({ 200: { description: '' } });
  });

  it('gives a skipped route the 429 of an edge limit', async () => {
    const { responses } = await operationWith({ edgeLimits: ['default'] }, SkipRateLimit());
    expect(responses).toHaveProperty('429');
  });

  it.each<[string, RateLimitModuleOptions, MethodDecorator?]>([
    ['a skipped route', {}, SkipRateLimit()],
    ['a route with only a shadow limit', { shadow: true }, undefined],
    ['a disabled limiter', { enabled: false }, undefined],
  ])('adds nothing for %s', async (_title, options, decorator) => {
    const { app, document } = await documentOf(options, { controllers: [controllerWith(decorator)] });
    expect(document).toEqual(SwaggerModule.createDocument(app, config));
  });

  it.each<[RateLimitModuleOptions, string[]]>([
    [{ headerPrefix: 'Quota' }, ['Quota-Limit', 'Quota-Remaining', 'Quota-Reset']],
    [{ headerPrefix: false }, []],
  ])('names the headers by %j', async (options, names) => {
    const { responses } = await operationWith(options);
    expect(Object.keys(responses[200].headers ?? {})).toEqual(names);
    expect(Object.keys(responses[429].headers)).toEqual(['Retry-After', ...names]);
  });

  it("gives no body for exceptionFactory's refusal, and a 503 for onStoreError: 'deny'", async () => {
    const storage = { execute: () => Promise.reject(new Error('down')) };
    const { responses } = await operationWith({
      storage,
      onStoreError: 'deny',
      exceptionFactory: () => new Error(),
    });
    expect(responses[429]).not.toHaveProperty('content');
    expect(responses[503]).toMatchObject({
      content: { 'application/json': {} },
      headers: { 'Retry-After': {} },
    });
  });

  it('keeps what the app wrote, and changes no other document', async () => {
    @Controller()
    @ApiTags('mine')
    @ApiResponse({ status: 400, description: 'Shared.' })
    class OwnController {
      @Post('a')
      @ApiOperation({ operationId: 'custom', description: 'Makes one.', tags: ['own'], security: [] })
      @ApiResponse({
        status: 429,
        description: 'Wait.',
        schema: { type: 'string' },
        headers: { 'retry-after': { description: 'Mine.' } },
      })
      make() {}
      @Get('b') @SkipRateLimit() free() {}
    }
    const { app } = await startApp({}, { controllers: [OwnController] });
    const before = JSON.stringify(SwaggerModule.createDocument(app, config));
    const document: any = addRateLimitsToOpenApi(app, SwaggerModule.createDocument(app, config));

    const { description, responses } = document.paths['/a'].post;
    expect(description).toMatch(/^Makes one\.\n\n.*60 requests per minute/s);
    expect(responses[429].description).toBe('Wait.');
    expect(responses[429].content['application/json'].schema).toEqual({ type: 'string' });
    expect(Object.keys(responses[429].headers)).toEqual(['retry-after', ...HEADERS]);
    expect(Object.keys(responses[400].headers)).toEqual(HEADERS);
    expect(document.paths['/b']).toEqual(JSON.parse(before).paths['/b']);
    expect(JSON.stringify(SwaggerModule.createDocument(app, config))).toBe(before);
    expect(addRateLimitsToOpenApi(app, structuredClone(document))).toEqual(document);
  });

  it.each([false, true])(
    'follows prefixes, versions and modules (ignoreGlobalPrefix: %s)',
    async (ignoreGlobalPrefix) => {
      @Controller('users')
      class UsersController {
        @Get(':id') @RateLimit(1, 60) old() {}
        @Get(':id') @Version(['2', '3']) @RateLimit(2, 60) current() {}
        @All('any') @RateLimit(3, 60) any() {}
      }
      const admin = moduleWith(controllerWith(RateLimit(4, 60)));
      const { paths } = await documentOf(
        {},
        {
          controllers: [
            UsersController,
            controllerWith(RateLimit(5, 60)),
            controllerWith(SkipRateLimit(), 'health'),
          ],
          imports: [admin, RouterModule.register([{ path: 'admin', module: admin }])],
          configure: (app) =>
            app
              .setGlobalPrefix('api', { exclude: ['health'] })
              .enableVersioning({ type: VersioningType.URI, defaultVersion: '1' }),
        },
        { ignoreGlobalPrefix, operationIdFactory: () => 'same' },
      );
      const prefix = ignoreGlobalPrefix ? '' : '/api';
      expect(maximumsIn(paths)).toStrictEqual({
        [`${prefix}/v1/users/{id}`]: [1],
        [`${prefix}/v2/users/{id}`]: [2],
        [`${prefix}/v3/users/{id}`]: [2],
        [`${prefix}/v1/users/any`]: [3],
        [`${prefix}/v1/admin/items`]: [4],
        [`${prefix}/v1/items`]: [5],
        '/v1/health': undefined,
      });
    },
  );

  it('tells apart controllers that inherit one handler', async () => {
    const Base = controllerWith();
    @Controller('a')
    @RateLimit(1, 60)
    class A extends Base {}
    @Controller('b')
    @RateLimit(2, 60)
    class B extends Base {}
    const { paths } = await documentOf({}, { controllers: [A, B] });
    expect(maximumsIn(paths)).toEqual({ '/a': [1], '/b': [2] });
  });

  it.each([1, 2])('describes version %i of a path that is versioned by a header', async (version) => {
    const imports = [1, 2].map((each) => {
      const controller = controllerWith(RateLimit(each, 60));
      Controller({ path: 'items', version: String(each) })(controller);
      return moduleWith(controller);
    });
    const { paths } = await documentOf(
      {},
      {
        imports,
        configure: (app) => app.enableVersioning({ type: VersioningType.HEADER, header: 'Version' }),
      },
      { include: [imports[version - 1]] },
    );
    expect(maximumsIn(paths)).toEqual({ '/items': [version] });
  });
});

it('names preview mode, in which Nest does not create the limits', async () => {
  @Module({ imports: [RateLimitModule.forRoot()] })
  class AppModule {}
  const app = await NestFactory.create(AppModule, { preview: true, logger: false, abortOnError: false });

  expect(() => addRateLimitsToOpenApi(app, SwaggerModule.createDocument(app, config))).toThrow(
    /preview: true/,
  );
  await app.close();
});
