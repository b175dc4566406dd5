import { Controller, Get, UnauthorizedException } from '@nestjs/common';
import { byHeader, byIp } from 'nestjs-rate-limits';
import { PLATFORMS, startApp, statusesOf } from '../support/app.js';

@Controller()
class Home {
  @Get() index() {}
}

async function start(options, platform = PLATFORMS[0], configure?) {
  const started = await startApp(
    { logRefusals: false, ...options },
    { platform, controllers: [Home], configure },
  );
  let client: string;
  started.service.events.subscribe((event: any) => (client = event.client));
  const send = (headers = {}) => started.http.get('/').set(headers);
  /** The client that a request with this X-Forwarded-For is taken to be. */
  const clientFor = (forwardedFor: string) => send({ 'X-Forwarded-For': forwardedFor }).then(() => client);
  return { ...started, send, clientFor };
}

describe.each(PLATFORMS)('on %s', (platform: any) => {
  const CHAIN = '198.51.100.9, 203.0.113.7, 10.0.0.2';

  it.each([
    [false, '127.0.0.1'],
    [true, '10.0.0.2'],
    ['true', '10.0.0.2'],
    [2, '203.0.113.7'],
    ['2', '203.0.113.7'],
    [9, '198.51.100.9'],
    [['127.0.0.1', '10.0.0.0/8'], '203.0.113.7'],
    ['loopback, 10.0.0.0/8', '203.0.113.7'],
    [['10.0.0.0/8'], '127.0.0.1'],
  ])('trustProxy %p finds %s', async (trustProxy, client) => {
    const { clientFor, logs } = await start({ trustProxy }, platform);

    expect(await clientFor(CHAIN)).toBe(client);
    expect(logs).toEqual([]);
  });

  it('X-Forwarded-For is ignored when no proxy is trusted, with one warning', async () => {
    const { clientFor, logs } = await start({}, platform);

    expect([await clientFor('203.0.113.7'), await clientFor('203.0.113.8')]).toEqual([
      '127.0.0.1',
      '127.0.0.1',
    ]);
    expect(logs).toEqual([expect.stringMatching(/^warn: X-Forwarded-For from 127.0.0.1 .* set trustProxy/)]);
  });

  it('requests without the API key are limited by IP, not in one shared budget', async () => {
    const options = { maxRequests: 1, trustProxy: true, keyFunction: byHeader('X-API-Key') };
    const { send } = await start(options, platform);
    const requests = [
      { 'X-Forwarded-For': '203.0.113.7' },
      { 'X-Forwarded-For': '203.0.113.8' },
      { 'X-Forwarded-For': '203.0.113.9', 'X-API-Key': '203.0.113.7' },
      { 'X-Forwarded-For': '203.0.113.10', 'X-API-Key': '203.0.113.7' },
      { 'X-Forwarded-For': '203.0.113.8', 'X-API-Key': '' },
    ];

    expect(await statusesOf(5, (index) => send(requests[index]))).toEqual([200, 200, 200, 429, 429]);
  });
});

it.each([undefined, '', ' '])(
  "the platform's own proxy setting holds when trustProxy is %p",
  async (trustProxy) => {
    const { clientFor, logs } = await start({ trustProxy }, 'express', (app) => app.set('trust proxy', 2));

    expect(await clientFor('198.51.100.9, 203.0.113.7:4711, 10.0.0.2')).toBe('203.0.113.7');
    expect(await clientFor('unknown, 10.0.0.2')).toBe('10.0.0.2');
    expect(logs).toEqual([]);
  },
);

it.each([
  ['203.0.113.7', ['203.0.113.7:51234', '203.0.113.7:51235', '::ffff:203.0.113.7', '::FFFF:cb00:7107']],
  ['203.0.113.8', ['::ffff:203.0.113.8', '[::ffff:203.0.113.8]:443', '0:0:0:0:0:ffff:203.0.113.8']],
  ['2001:db8:0:100::/56', ['2001:db8:0:100::1', '2001:DB8:0:1ff:a:b:c:d', '[2001:db8:0:142::9]:443']],
  ['2001:db8:0:200::/56', ['2001:0db8:0000:0200::1', '2001:db8:0:200::1%eth0']],
  ['127.0.0.1', ['unknown', '', '999.1.1.1', '203.0.113.7, _hidden', 'x'.repeat(5000)]],
])('the client is %s, however the proxy spells it', async (client, spellings) => {
  const { clientFor } = await start({ trustProxy: true });

  for (const spelling of spellings) expect([spelling, await clientFor(spelling)]).toEqual([spelling, client]);
});

it('addresses that rotate inside one IPv6 prefix share a budget', async () => {
  const { send } = await start({ maxRequests: 1, trustProxy: true, ipv6Prefix: 64 });
  const addresses = ['2001:db8::1', '2001:db8::2', '2001:db8:0:1::1'];

  expect(await statusesOf(3, (index) => send({ 'X-Forwarded-For': addresses[index] }))).toEqual([
    200, 429, 200,
  ]);
});

it('exempt goes by the whole address of the client, not by its prefix or its proxy', async () => {
  const { send } = await start({
    maxRequests: 0,
    trustProxy: true,
    exempt: ['127.0.0.1', '2001:db8::1', '10.0.0.0/8'],
  });
  const addresses = ['2001:db8::1', '::ffff:10.1.2.3', '2001:db8::2', '10.1.2.3, 203.0.113.7'];

  expect(await statusesOf(4, (index) => send({ 'X-Forwarded-For': addresses[index] }))).toEqual([
    200, 200, 429, 429,
  ]);
});

describe('a keyFunction', () => {
  it.each([undefined, null, '', NaN, true, {}, ['a']])(
    'that returns %p falls back to the IP',
    async (key) => {
      const { clientFor } = await start({ trustProxy: true, keyFunction: async () => key });

      expect(await clientFor('203.0.113.7')).toBe('203.0.113.7');
    },
  );

  it('can return 0, or build on byIp', async () => {
    const keyFunction = (req) => (req.headers['x-zero'] ? 0 : `${byIp(req)} search`);
    const { send, service } = await start({ trustProxy: true, keyFunction });

    await send({ 'X-Zero': 'yes' });
    await send({ 'X-Forwarded-For': '203.0.113.7:80' });

    expect((await service.peek(0)).remaining).toBe(59);
    expect((await service.peek('203.0.113.7 search')).remaining).toBe(59);
  });

  it('that throws fails the request with that error', async () => {
    const keyFunction = () => {
      throw new UnauthorizedException('Who?');
    };
    const { send } = await start({ keyFunction });

    expect((await send().expect(401)).body.message).toBe('Who?');
  });
});

it("the service reads a WebSocket handshake by the platform's proxy setting", async () => {
  const { service } = await start({}, 'express', (app) => app.set('trust proxy', 1));

  await service.consume({
    req: { headers: { 'x-forwarded-for': '203.0.113.7' }, socket: { remoteAddress: '10.0.0.1' } },
  });

  expect((await service.peek({ ip: '203.0.113.7' })).remaining).toBe(59);
});
