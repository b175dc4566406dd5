import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Controller, Get, UnauthorizedException } from '@nestjs/common';
import { byHeader, byIp } from 'nestjs-rate-limits';
import supertest from 'supertest';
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
  const clientFor = (forwardedFor: string, others = {}) =>
    send({ 'X-Forwarded-For': forwardedFor, ...others }).then(() => client);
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
    [['loopback', 'uniquelocal'], '203.0.113.7'],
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

it.each([
  ['192.0.2.1', ['64:ff9b::192.0.2.1', '64:ff9b::c000:201', '64:ff9b:1:fffe::c000:201', '::ffff:0:c000:201']],
  ['198.51.100.1', ['[64:ff9b::198.51.100.1]:443', '::198.51.100.1', '::c633:6401']],
  ['192.0.2.4', ['2002:c000:204::1', '2002:c000:204:ff00::2']],
  ['192.0.2.45', ['2001:0:4136:e378:8000:63bf:3fff:fdd2']],
  ['2002:a00:1::/56', ['2002:a00:1::1']],
  ['2001:db8::/56', ['2001:db8::5efe:192.0.2.1', '2001:db8::192.0.2.1']],
  ['::1', ['::1']],
])('the client is %s for the IPv6 forms %j', async (client, forms) => {
  const { clientFor } = await start({ trustProxy: true });

  for (const form of forms) expect([form, await clientFor(form)]).toEqual([form, client]);
});

describe.each(PLATFORMS)('clientIpHeader on %s', (platform: any) => {
  const CLOUDFLARE = { clientIpHeader: 'CF-Connecting-IP', trustProxy: 'loopback' };

  it.each([
    ['203.0.113.7', '203.0.113.7'],
    ['::ffff:203.0.113.7', '203.0.113.7'],
    ['203.0.113.7:46532', '203.0.113.7'],
    ['2001:db8:0:1ff::9', '2001:db8:0:100::/56'],
    ['2001:db8:0:1ff:1:2:3:4:46532', '2001:db8:0:100::/56'],
    ['192.0.2.66, 203.0.113.7', '203.0.113.7'],
    ['nobody', '198.51.100.9'],
    ['', '198.51.100.9'],
  ])('reads %p as %s', async (value, client) => {
    const { clientFor } = await start(CLOUDFLARE, platform);

    expect(await clientFor('198.51.100.9', { 'CF-Connecting-IP': value })).toBe(client);
  });

  it('is not believed from any other peer', async () => {
    const { clientFor } = await start({ ...CLOUDFLARE, trustProxy: '10.0.0.0/8' }, platform);

    expect(await clientFor('198.51.100.9', { 'CF-Connecting-IP': '203.0.113.7' })).toBe('127.0.0.1');
  });

  it('decides who is exempt', async () => {
    const { send } = await start({ ...CLOUDFLARE, maxRequests: 0, exempt: '203.0.113.7' }, platform);

    await send({ 'CF-Connecting-IP': '203.0.113.7' }).expect(200);
    await send({ 'CF-Connecting-IP': '203.0.113.8' }).expect(429);
  });
});

it.each([
  [{ clientIpHeader: 'X-Real-IP' }, /clientIpHeader: 'x-real-ip' in RateLimitModule.* set trustProxy/],
  [{ clientIpHeader: 'X-Real-IP', trustProxy: 'false' }, /set trustProxy/],
  [{ clientIpHeader: 'X-Real-IP', trustProxy: [] }, /set trustProxy/],
  [{ clientIpHeader: 'X-Real-IP:', trustProxy: true }, /Use a header's name/],
  [{ clientIpHeader: 'X-Forwarded-For', trustProxy: true }, /trustProxy alone/],
  [{ clientIpHeader: 'Forwarded', trustProxy: true }, /holds only an address/],
])('%j fails start-up', async (options, message) => {
  await expect(start(options)).rejects.toThrow(message);
});

describe('behind a proxy on a Unix socket', () => {
  async function statusesFor(options, header: string) {
    const { app } = await start({ maxRequests: 1, ...options });
    const path = join(tmpdir(), `rate-limits-${randomUUID()}.sock`);
    const server = createServer(app.getHttpAdapter().getInstance()).listen(path);
    await once(server, 'listening');
    const http = supertest(`http+unix://${encodeURIComponent(path)}`);
    const addresses = ['203.0.113.7', '203.0.113.8', '203.0.113.7'];
    return statusesOf(3, (i) => http.get('/').set(header, addresses[i])).finally(() => server.close());
  }

  // On Windows, Node cannot listen on a socket file.
  (process.platform === 'win32' ? it.skip : it).each([
    [{ trustProxy: 'loopback' }, 'X-Forwarded-For', [200, 200, 429]],
    [{ trustProxy: '::1', clientIpHeader: 'X-Real-IP' }, 'X-Real-IP', [200, 200, 429]],
    [{ trustProxy: '10.0.0.0/8' }, 'X-Forwarded-For', [200, 429, 429]],
    [{ trustProxy: false, exempt: 'loopback' }, 'X-Forwarded-For', [200, 429, 429]],
  ])('%j and %s give %j', async (options, header, statuses) => {
    expect(await statusesFor(options, header)).toEqual(statuses);
  });

  it('a peer that hung up does not pass for one', async () => {
    const { service } = await start({ trustProxy: 'loopback' });
    const req = { ip: undefined, headers: { 'x-forwarded-for': '203.0.113.7' }, socket: { destroyed: true } };

    await expect(service.consume({ req })).rejects.toThrow(/hung up/);
  });
});
