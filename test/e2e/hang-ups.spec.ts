import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Controller, Post } from '@nestjs/common';
import { PLATFORMS, type Platform, startApp } from '../support/app.js';
import { eventually } from '../support/eventually.js';

const REQUEST = 'POST / HTTP/1.1\r\nHost: shop\r\n\r\n';

/** An app that records how each request ends. Its middleware can wait for the client to leave. */
async function start(platform: Platform, { waits = false } = {}) {
  const ends: unknown[] = [];
  @Controller()
  class Orders {
    @Post() order() {
      ends.push('handled');
    }
  }
  const started = await startApp(
    {},
    {
      platform,
      controllers: [Orders],
      configure: (app) =>
        app
          .use((req, _res, next) => (waits ? req.socket.once('close', () => next()) : next()))
          .useGlobalFilters({ catch: (error) => ends.push(error.getStatus()) }),
    },
  );
  await started.service.block({ ip: '127.0.0.1' }, 600);
  const server = started.app.getHttpServer();
  return { ...started, ends, server, port: server.address().port };
}

describe.each(PLATFORMS)('a blocked client that hangs up on %s', (platform) => {
  it('is not served after a reset', async () => {
    const { port, ends } = await start(platform);
    const socket = connect(port, '127.0.0.1', () => {
      socket.write(REQUEST);
      socket.resetAndDestroy();
    });

    await eventually(() => expect(ends).toEqual([expect.any(Number)]));
  });

  it('is not served if its address was never read', async () => {
    const { port, ends, server } = await start(platform);
    server.prependListener('connection', (socket) => Object.defineProperty(socket, 'remoteAddress', {}));
    connect(port, '127.0.0.1').end(REQUEST).resume();

    await eventually(() => expect(ends).toEqual([403]));
  });
});

it('a client that leaves during middleware is charged to its address', async () => {
  const { port, ends } = await start('express', { waits: true });
  connect(port, '127.0.0.1').end(REQUEST).resume();

  await eventually(() => expect(ends).toEqual([429]));
});

it('a peer on a Unix socket is served, even once it has left', async () => {
  const { server, ends } = await start('express', { waits: true });
  const directory = mkdtempSync(join(tmpdir(), 'rate-limits-'));
  await once(server.close(), 'close');
  await once(server.listen(join(directory, 'app')), 'listening');
  connect(server.address()).end(REQUEST).resume();

  await eventually(() => expect(ends).toEqual(['handled'])).finally(() =>
    rmSync(directory, { recursive: true }),
  );
});

it("Fastify's inject() is served", async () => {
  const { app } = await start('fastify');
  const request = { method: 'POST', url: '/', remoteAddress: 'none' };

  expect((await app.getHttpAdapter().getInstance().inject(request)).statusCode).toBe(201);
});
