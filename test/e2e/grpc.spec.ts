import { once } from 'node:events';
import { join } from 'node:path';
import { credentials, loadPackageDefinition, status } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { Controller } from '@nestjs/common';
import { GrpcMethod, GrpcStreamCall, GrpcStreamMethod, Transport } from '@nestjs/microservices';
import { RateLimit, RateLimitService } from 'nestjs-rate-limits';
import { of } from 'rxjs';
import { startMicroservice } from '../support/app.js';
import { freePort } from '../support/free-port.js';

const protoPath = join(__dirname, 'grpc.proto');
const { Chat } = loadPackageDefinition(loadSync(protoPath)).chat as any;
const OK = { text: 'ok' };

function handlersWith(decorator: ClassDecorator, check: (limits: RateLimitService) => unknown) {
  @Controller()
  @decorator
  class Handlers {
    constructor(private readonly limits: RateLimitService) {}

    @GrpcMethod('Chat') async say() {
      await check(this.limits);
      return OK;
    }
    @GrpcMethod('Chat') async listen() {
      return of(await this.say());
    }
    @GrpcStreamMethod('Chat') async talk() {
      return of(await this.say());
    }
    @GrpcStreamCall('Chat') async dictate(_call, callback) {
      callback(null, await this.say());
    }
  }
  return Handlers;
}

const clients: { close(): void }[] = [];
afterEach(() => clients.splice(0).forEach((client) => client.close()));

describe.each([
  ['the guard', handlersWith(RateLimit(), () => {})],
  [
    'enforce()',
    handlersWith(
      () => {},
      (limits) => limits.enforce('ada'),
    ),
  ],
])('a gRPC call that %s refuses', (_name, Handlers) => {
  /** Gives a function that makes a call, and resolves to its final status. */
  async function start(options) {
    const url = `127.0.0.1:${await freePort()}`;
    const grpc = { transport: Transport.GRPC, options: { package: 'chat', protoPath, url } };
    await startMicroservice({ keyFunction: () => 'ada', ...options }, { controllers: [Handlers] }, grpc);
    const client = new Chat(url, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
    clients.push(client);
    return async (method: string) => {
      const { requestStream, responseStream } = client[method];
      const call = client[method](...(requestStream ? [] : [{}]), ...(responseStream ? [] : [() => {}]));
      call.resume?.();
      call.end?.();
      return once(call, 'status').then(
        ([final]) => final,
        (error) => error,
      );
    };
  }

  it.each(['say', 'listen', 'talk', 'dictate'])(
    'is RESOURCE_EXHAUSTED with the wait, in %s',
    async (method) => {
      const call = await start({ maxRequests: 1, message: 'Slow down.' });
      expect(await call(method)).toMatchObject({ code: status.OK });

      const { code, details, metadata } = await call(method);

      expect([code, details]).toEqual([status.RESOURCE_EXHAUSTED, 'Slow down.']);
      expect(metadata.getMap()).toMatchObject({ 'retry-after': '60', 'grpc-retry-pushback-ms': '60000' });
    },
  );

  it('has a trailer for a cost that can never fit', async () => {
    const call = await start({ maxRequests: 1, cost: () => 2 });

    expect((await call('say')).metadata.getMap()).toMatchObject({ 'exceeds-maximum': 'true' });
  });

  it("is UNAVAILABLE in an outage, under onStoreError: 'deny'", async () => {
    const storage = { execute: () => Promise.reject(new Error('down')) };
    const call = await start({ storage, onStoreError: 'deny' });

    expect(await call('say')).toMatchObject({ code: status.UNAVAILABLE });
  });
});
