import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { connect } from 'node:net';
import { PassThrough } from 'node:stream';
import { Controller, Get, Inject, Post, Req, UnauthorizedException } from '@nestjs/common';
import { RateLimit, type RateLimitModuleOptions, RateLimitService } from 'nestjs-rate-limits';
import { type Platform, PLATFORMS, startApp } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { freePort } from '../support/free-port.js';
import { describeIfInstalled } from '../support/left-out.js';
import { type ProxyOptions, startProxy } from '../support/proxies.js';

const BODY = Buffer.alloc(8_000_000);
const rawOf = (req: any) => req.raw ?? req;

@Controller()
class Uploads {
  constructor(@Inject(RateLimitService) private readonly limits: RateLimitService) {}

  @Get() home() {}
  @Post('guard') @RateLimit('closed') guard() {}
  @Post('outage') @RateLimit('strict') outage() {}
  @Post('enforce') enforce(@Req() req: object) {
    return this.limits.enforce({ req }, 'closed');
  }
  @Post('half-read') async halfRead(@Req() req: object) {
    await once(rawOf(req).pipe(new PassThrough()), 'readable');
    await this.limits.enforce('ada', 'closed');
  }
}

/** Each way to be refused, and its status. */
const REFUSALS = { guard: 429, edge: 429, enforce: 429, 'half-read': 429, outage: 503, 'edge-throws': 401 };

function start(platform: Platform) {
  const skip = ({ url }) => {
    if (url === '/edge-throws') throw new UnauthorizedException();
    return url !== '/edge';
  };
  const options: RateLimitModuleOptions = {
    maxRequests: 10_000,
    trustProxy: true,
    storage: { execute: () => Promise.reject(new Error('The store is down.')) },
    policies: { closed: { maxRequests: 0 }, strict: { onStoreError: 'deny' } },
    edgeLimits: { maxRequests: 0, skip },
  };
  const configure = (app) =>
    app
      .getHttpAdapter()
      .getInstance()
      .addContentTypeParser?.('video/mp4', (_req, _body, done) => done(null));
  return startApp(options, { platform, controllers: [Uploads], configure });
}

function open(url: string) {
  const socket = connect({ port: Number(new URL(url).port), host: '127.0.0.1', allowHalfOpen: true });
  let text = '';
  socket.on('error', () => {}).on('data', (chunk) => (text += chunk));
  const statuses = () => [...text.matchAll(/HTTP\/1.1 (\d+)/g)].map(([, status]) => Number(status));
  const answers = async (count: number) => {
    await eventually(() => expect(statuses().length >= count || socket.destroyed).toBe(true));
    return statuses();
  };
  const send = (data: string | Buffer) => new Promise((resolve) => socket.write(data, resolve));
  return { socket, send, answers };
}

const headOf = (path: string, headers = `Content-Length: ${BODY.length}`) =>
  `POST /${path} HTTP/1.1\r\nHost: shop\r\nContent-Type: video/mp4\r\n${headers}\r\n\r\n`;

/** Sends the whole body before it reads anything, as Python's clients do, so a reset loses the response. */
async function upload(url: string, path: string, headers?: string) {
  const { socket, send, answers } = open(url);
  socket.pause().write(headOf(path, headers));
  const error = await send(BODY);
  socket.resume();
  const [status] = await answers(1);
  socket.destroy();
  return error ? String(error) : status;
}

/** Reads while it sends, as curl and browsers do. */
async function uploadAndListen(url: string, path: string) {
  const { socket, send, answers } = open(url);
  socket.write(headOf(path));
  for (let sent = 0; sent < BODY.length && !socket.bytesRead && !socket.destroyed; sent += 100_000) {
    await send(BODY.subarray(sent, sent + 100_000));
    await new Promise(setImmediate);
  }
  const [status] = await answers(1);
  socket.destroy();
  return status;
}

/** Asks for the home page from another address while `flood` lasts: 30 to 90 times, which is within any limit here. */
async function statusesDuring(flood: Promise<unknown>, url: string) {
  const agent = new Agent({ keepAlive: true, localAddress: '127.0.0.2' });
  const statuses: number[] = [];
  let isOver = false;
  void flood.finally(() => (isOver = true));
  while (statuses.length < (isOver ? 30 : 90)) {
    const [response] = await once(get(url, { agent }), 'response');
    await once(response.resume(), 'end');
    statuses.push(response.statusCode);
  }
  agent.destroy();
  return new Set(statuses);
}

describe.each(PLATFORMS)('with no proxy, on %s', (platform) => {
  afterEach(() => jest.useRealTimers());

  it.each(['keep-alive', 'close'])('a client that asks for %s gets every refusal', async (connection) => {
    const { url } = await start(platform);
    const headers = `Content-Length: ${BODY.length}\r\nConnection: ${connection}`;
    const statuses = {};
    for (const path of Object.keys(REFUSALS)) statuses[path] = await upload(url, path, headers);
    expect(statuses).toEqual(REFUSALS);
  });

  it('a handshake that brings a body gets its refusal', async () => {
    const { url, app } = await start(platform);
    app.getHttpServer().on('upgrade', () => {});
    const headers = `Content-Length: ${BODY.length}\r\nConnection: upgrade\r\nUpgrade: websocket`;
    expect(await upload(url, 'edge', headers)).toBe(429);
  });

  it.each(['guard', 'edge'])('/%s answers at once, and closes only an endless upload', async (path) => {
    const { url, app } = await start(platform);
    const accepted: any[] = [];
    app.getHttpServer().on('connection', (socket) => accepted.push(socket));
    const begin = async (headers: string) => {
      const client = open(url);
      client.socket.write(`${headOf(path, headers)}5\r\nstart\r\n`);
      expect(String(await once(client.socket, 'data'))).toMatch(/^HTTP\/1.1 429/);
      return client;
    };
    jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'performance', 'hrtime', 'Date'] });
    const clients = [
      await begin('Transfer-Encoding: chunked'),
      await begin('Transfer-Encoding: chunked'),
      await begin('Transfer-Encoding: chunked\r\nConnection: close'),
      await begin('Transfer-Encoding: chunked\r\nConnection: close'),
    ];
    clients[0].socket.write('0\r\n\r\nGET / HTTP/1.1\r\nHost: shop\r\n\r\n');
    expect(await clients[0].answers(2)).toEqual([429, 200]);
    clients[3].socket.write('0\r\n\r\n');
    await once(accepted[3], 'close');

    jest.advanceTimersByTime(20_000);
    expect(accepted.map(({ destroyed }) => destroyed)).toEqual([false, false, false, true]);
    jest.advanceTimersByTime(10_000);
    expect(accepted.map(({ destroyed }) => destroyed)).toEqual([false, true, true, true]);
    for (const { socket } of clients) socket.destroy();
  });
});

const PROXIES: Record<'nginx' | 'haproxy', ProxyOptions[]> = {
  nginx: [{ keepAlive: true }, { keepAlive: false }, { keepAlive: true, buffers: false }],
  haproxy: [{ keepAlive: true }, { keepAlive: false }],
};

for (const name of ['nginx', 'haproxy'] as const) {
  describeIfInstalled(name, `behind ${name} with two upstreams`, () => {
    describe.each(PLATFORMS)('on %s', (platform) => {
      it.each(PROXIES[name])('every refusal arrives, and others are served, with %j', async (options) => {
        const apps = [await start(platform), await start(platform)];
        const upstreams = apps.map(({ url }) => url);
        const { url, nginxErrors } = await startProxy(name, upstreams, options);
        const floodOf = async (path: string) => {
          const statuses = new Set();
          for (const send of [upload, uploadAndListen, upload, uploadAndListen])
            statuses.add(await send(url, path));
          return [...statuses];
        };
        const flood = Promise.all(Object.keys(REFUSALS).map(floodOf));

        expect(await statusesDuring(flood, url)).toEqual(new Set([200]));
        expect(await flood).toEqual(Object.values(REFUSALS).map((status) => [status]));
        expect(nginxErrors()).toBe('');
      });
    });
  });
}

describeIfInstalled('nginx', 'the sample app in two processes behind nginx', () => {
  const processes: ChildProcess[] = [];
  afterAll(() => processes.forEach((child) => child.kill('SIGKILL')));

  async function forkSample() {
    const port = await freePort();
    const child = fork(require.resolve('../support/sample-process.ts'), {
      execArgv: ['-r', require.resolve('../support/register.js')],
      env: { PORT: String(port), TRUST_PROXY: 'true' },
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    processes.push(child);
    const url = `http://127.0.0.1:${port}`;
    await eventually(() => child.exitCode ?? fetch(`${url}/health`), 100_000);
    expect(child.exitCode).toBeNull();
    return url;
  }

  it('serves every innocent request while another client floods it with refused uploads', async () => {
    const { url, nginxErrors } = await startProxy('nginx', await Promise.all([forkSample(), forkSample()]));
    // Each process has an embedded database, and so admits five logins of its own.
    for (let count = 0; count < 10; count++) await (await fetch(`${url}/login`, { method: 'POST' })).text();
    const flood = Promise.all(Array.from({ length: 30 }, () => upload(url, 'login')));

    expect(await statusesDuring(flood, url)).toEqual(new Set([200]));
    expect(await flood).toEqual(Array(30).fill(429));
    expect(await statusesDuring(flood, `${url}/health`)).toEqual(new Set([200]));
    expect(nginxErrors()).toBe('');
  }, 180_000);
});
