import { ApolloDriver } from '@nestjs/apollo';
import type { Type } from '@nestjs/common';
import { Args, GraphQLModule, Mutation, Query, ResolveField, Resolver, Subscription } from '@nestjs/graphql';
import { MercuriusDriver } from '@nestjs/mercurius';
import { GraphQLError } from 'graphql';
import { createClient } from 'graphql-ws';
import { byHeader, RateLimit, type RateLimitModuleOptions } from 'nestjs-rate-limits';
import { WebSocket } from 'ws';
import { type Platform, startApp } from '../support/app.js';
import { handle, itAppliesPolicies } from '../support/transport-cases.js';

const typeDefs = `
  type Query { say(input: String): String, posts: [Post], version: String }
  type Mutation { login(password: String): String }
  type Subscription { ticks: Int }
  type Post { title: String, summary: String }
`;

const REFUSED = { code: 'RATE_LIMITED', retryAfterSeconds: 60 };

interface Decorators {
  say?: MethodDecorator;
  login?: MethodDecorator;
  summary?: MethodDecorator;
}

function resolversWith({ say = () => {}, login = () => {}, summary = () => {} }: Decorators): Type[] {
  @Resolver('Post')
  class Resolvers {
    @Query() @say say(@Args('input') input: string) {
      return handle(input);
    }
    @Query() posts() {
      return [{}, {}, {}];
    }
    @Mutation() @login login(@Args('password') password: string) {
      return password === 'right' ? 'ok' : new GraphQLError('Wrong password.');
    }
    @Subscription() async *ticks() {
      yield* [{ ticks: 1 }, { ticks: 2 }, { ticks: 3 }];
    }
    @ResolveField() title() {
      return 'title';
    }
    @ResolveField() @summary summary() {
      return 'summary';
    }
  }
  @Resolver('Query')
  class RootFields {
    @ResolveField() version() {
      return '1';
    }
  }
  return [Resolvers, RootFields];
}

interface Connection {
  headers?: Record<string, string>;
  localAddress?: string;
  connectionParams?: Record<string, unknown>;
}

/** The number of events that a subscription on a new connection gets, or its error's extensions. */
async function subscribe(url: string, { connectionParams, ...options }: Connection = {}) {
  class Socket extends WebSocket {
    constructor(address: string, protocol: string) {
      super(address, protocol, options);
    }
  }
  const client = createClient({
    url: `${url}/graphql`,
    webSocketImpl: Socket,
    connectionParams,
    retryAttempts: 0,
  });
  try {
    let events = 0;
    for await (const { errors } of client.iterate({ query: 'subscription { ticks }' })) {
      if (errors) return errors[0].extensions;
      events++;
    }
    return events;
  } catch (errors: any) {
    return errors[0].extensions;
  } finally {
    await client.dispose();
  }
}

async function subscribeEach(url: string, ...connections: Connection[]) {
  const results = [];
  for (const connection of connections) results.push(await subscribe(url, connection));
  return results;
}

const apollo = { driver: ApolloDriver, subscriptions: { 'graphql-ws': true } };
const mercurius = { driver: MercuriusDriver, subscription: true };

function starter(platform: Platform, driver: object) {
  return async (options: RateLimitModuleOptions, decorators: Decorators = {}, graphql: object = {}) => {
    const imports = [GraphQLModule.forRoot({ typeDefs, ...driver, ...graphql })];
    const started = await startApp(options, { platform, imports, providers: resolversWith(decorators) });
    const send = (query: string, headers = {}) => started.http.post('/graphql').set(headers).send({ query });
    return { ...started, send };
  };
}

describe.each([
  ['Apollo on Express', starter('express', apollo)],
  ['Apollo on Fastify', starter('fastify', apollo)],
  ['Mercurius', starter('fastify', mercurius)],
])('%s', (_name, start) => {
  itAppliesPolicies({
    async start(options, say) {
      const started = await start(options, { say });
      const call = async (input = '') => {
        const { data, errors } = (await started.send(`{ say(input: "${input}") }`)).body;
        return errors ? { message: errors[0].message, ...errors[0].extensions } : data.say;
      };
      return { ...started, call };
    },
    errorWith: (extensions) => new GraphQLError('No.', { extensions }),
    refused: { code: 'RATE_LIMITED' },
    unavailable: { code: 'RATE_LIMIT_UNAVAILABLE' },
  });

  it('charges each alias, and answers those that fit', async () => {
    const { send } = await start({}, { login: RateLimit(2, 60) });
    const aliases = ['a', 'b', 'c', 'd'].map((alias) => `${alias}: login(password: "right")`);
    const { body, headers } = await send(`mutation { ${aliases.join(' ')} }`).expect(200);
    expect(body.data).toEqual({ a: 'ok', b: 'ok', c: null, d: null });
    expect(body.errors).toMatchObject(['c', 'd'].map((alias) => ({ path: [alias], extensions: REFUSED })));
    expect(headers).toMatchObject({ 'x-ratelimit-remaining': '0', 'retry-after': '60' });
  });

  it('counts a returned error as a failure', async () => {
    const { send } = await start({}, { login: RateLimit({ maxRequests: 1, count: 'failures' }) });
    const { body } = await send(
      'mutation { a: login(password: "right") b: login c: login(password: "right") }',
    );
    expect(body.errors).toMatchObject([{ message: 'Wrong password.' }, { extensions: REFUSED }]);
  });

  it("reports the tightest of a query's limits in the headers", async () => {
    const { send } = await start({}, { say: RateLimit(5, 60) });
    const { headers } = await send('{ say again: say version }');
    expect(headers).toMatchObject({ 'x-ratelimit-limit': '5', 'x-ratelimit-remaining': '3' });
    expect((await send('{ version }')).headers).toMatchObject({ 'x-ratelimit-remaining': '58' });
  });

  it.each([
    ['the default context', undefined],
    ['a context without req or res', () => ({ tenant: 1 })],
  ])('gives policy functions the request, with %s', async (_title, context) => {
    const { send } = await start({ maxRequests: 1, keyFunction: byHeader('x-key') }, {}, { context });
    const answers = [];
    for (const key of ['a', 'b', 'a']) answers.push((await send('{ say }', { 'x-key': key })).body.data.say);
    expect(answers).toEqual(['ok', 'ok', null]);
  });

  it('charges a field resolver only when it is decorated', async () => {
    const { send, logs } = await start(
      { maxRequests: 1, logRefusals: false },
      { summary: RateLimit(2, 60) },
      { fieldResolverEnhancers: ['guards'] },
    );
    const { body } = await send('{ posts { title summary } }');
    expect(body.data.posts.map(Object.values)).toEqual([
      ['title', 'summary'],
      ['title', 'summary'],
      ['title', null],
    ]);
    expect(body.errors).toMatchObject([{ extensions: { ...REFUSED, policy: 'Resolvers.summary' } }]);
    expect(logs).toEqual([]);
  });

  it('charges a subscription as it starts, to the address of its connection', async () => {
    const { url, send } = await start({ maxRequests: 1 });
    const [first, second] = [{ localAddress: '127.0.0.1' }, { localAddress: '127.0.0.2' }];
    expect(await subscribeEach(url, first, second, second)).toMatchObject([3, 3, REFUSED]);
    expect((await send('{ say }')).body.errors).toMatchObject([{ extensions: REFUSED }]);
  });

  it("believes a proxy's header on a subscription, and not connection parameters", async () => {
    const { url } = await start({ maxRequests: 1, trustProxy: true });
    const [a, b] = ['203.0.113.1', '203.0.113.2'].map((address) => ({ 'x-forwarded-for': address }));
    expect(await subscribeEach(url, { connectionParams: a }, { connectionParams: b })).toMatchObject([
      3,
      REFUSED,
    ]);
    expect(await subscribeEach(url, { headers: a }, { headers: b }, { headers: a })).toMatchObject([
      3,
      3,
      REFUSED,
    ]);
  });

  it('believes clientIpHeader on a subscription, and not in connection parameters', async () => {
    const { url } = await start({ maxRequests: 1, trustProxy: true, clientIpHeader: 'X-Real-IP' });
    const [a, b] = ['203.0.113.1', '203.0.113.2'].map((address) => ({ 'x-real-ip': address }));
    const connections = [{ connectionParams: a }, { connectionParams: b }, { headers: a }, { headers: b }];
    expect(await subscribeEach(url, ...connections)).toMatchObject([3, REFUSED, 3, 3]);
  });

  it.each([
    ['say', '{ say }'],
    ['summary', '{ posts { summary } }'],
  ])('gives a refusal from enforce() in %s its code and headers', async (field, query) => {
    const enforcing: MethodDecorator = (_target, _name, descriptor: PropertyDescriptor) => {
      descriptor.value = { [field]: () => service.enforce('ada', { maxRequests: 0 }) }[field];
    };
    const { send, service } = await start(
      {},
      { [field]: enforcing },
      { fieldResolverEnhancers: ['filters'] },
    );
    const { body } = await send(query).expect('Retry-After', '60').expect('X-RateLimit-Limit', '0');
    expect(body.errors[0].extensions).toMatchObject(REFUSED);
  });

  it('gives policy functions the upgrade request of a subscription', async () => {
    const { url } = await start({ maxRequests: 1, keyFunction: byHeader('x-key') });
    const connections = ['a', 'b', 'a'].map((key) => ({ headers: { 'x-key': key } }));
    expect(await subscribeEach(url, ...connections)).toMatchObject([3, 3, REFUSED]);
  });
});

describe('warnings', () => {
  const start = starter('express', apollo);

  it.each([
    [[], {}, /Resolvers\.summary has no effect\. Add 'guards' to fieldResolverEnhancers/],
    [['guards'], { count: 'failures' as const }, /Resolvers\.summary counts every call.* Add 'interceptors'/],
  ])(
    'names what a field resolver lacks with enhancers %j',
    async (fieldResolverEnhancers, fields, warning) => {
      const { logs } = await start({}, { summary: RateLimit(fields) }, { fieldResolverEnhancers });
      expect(logs).toEqual([expect.stringMatching(warning)]);
    },
  );

  it('asks for no interceptors where a field resolver has a concurrency limit, which needs none', async () => {
    const summary = RateLimit({ strategy: 'concurrency', maxRequests: 3 });
    const { send, logs } = await start({}, { summary }, { fieldResolverEnhancers: ['guards'] });
    for (let round = 0; round < 2; round++)
      expect((await send('{ posts { summary } }')).body.errors).toBeUndefined();
    expect(logs).toEqual([]);
  });

  it('limits subscriptions whose context has lost the request together, and says so once', async () => {
    const context = ({ connectionParams }: Connection) => ({ req: { headers: connectionParams } });
    const { url, logs } = await start(
      { maxRequests: 1, trustProxy: true, logRefusals: false },
      {},
      { context },
    );
    const connections = ['203.0.113.1', '203.0.113.2'].map((address) => ({
      connectionParams: { 'x-forwarded-for': address },
    }));
    expect(await subscribeEach(url, ...connections)).toMatchObject([3, REFUSED]);
    expect(logs).toEqual([expect.stringContaining('A GraphQL context holds no request')]);
  });
});

it('knows a graphql-ws connection from a context that replaces req but keeps extra', async () => {
  const context = ({ connectionParams, extra }: any) => ({ req: { headers: connectionParams }, extra });
  const { url } = await starter('express', apollo)({ maxRequests: 1 }, {}, { context });
  const connections = ['127.0.0.1', '127.0.0.2', '127.0.0.2'].map((localAddress) => ({ localAddress }));
  expect(await subscribeEach(url, ...connections)).toMatchObject([3, 3, REFUSED]);
});

it('does not take connection parameters for the request, whatever they hold', async () => {
  const context = ({ connectionParams, extra }: any) => ({ req: connectionParams, extra });
  const { url } = await starter('express', apollo)({ maxRequests: 1 }, {}, { context });
  const connections = ['203.0.113.1', '203.0.113.2'].map((ip) => ({
    connectionParams: { ip, headers: {}, socket: { remoteAddress: ip }, on: 'function' },
  }));
  expect(await subscribeEach(url, ...connections)).toMatchObject([3, REFUSED]);
});
