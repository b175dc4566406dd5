import { Controller, Get, Injectable, type Type } from '@nestjs/common';
import { ExternalContextCreator } from '@nestjs/core';
import {
  ClientProxyFactory,
  EventPattern,
  MessagePattern,
  RpcException,
  type TcpOptions,
  Transport,
} from '@nestjs/microservices';
import { RateLimit, type RateLimitModuleOptions } from 'nestjs-rate-limits';
import { lastValueFrom } from 'rxjs';
import { startApp, startMicroservice } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { freePort } from '../support/free-port.js';
import { handle, itAppliesPolicies } from '../support/transport-cases.js';

type Serve = (
  options: RateLimitModuleOptions,
  controllers: Type[],
  tcp: TcpOptions,
) => ReturnType<typeof startMicroservice>;

const hybrid =
  (inheritAppConfig: boolean): Serve =>
  (options, controllers, tcp) =>
    startApp(options, {
      controllers,
      configure: (app) => app.connectMicroservice(tcp, { inheritAppConfig }) && app.startAllMicroservices(),
    });

const clients: { close(): unknown }[] = [];
afterEach(() => clients.splice(0).forEach((client) => client.close()));

const perUser = RateLimit({ maxRequests: 1, keyFunction: (data) => data.user });

describe.each<[string, Serve]>([
  [
    'a standalone microservice',
    (options, controllers, tcp) => startMicroservice(options, { controllers }, tcp),
  ],
  ['a hybrid app', hybrid(false)],
  ['a hybrid app with inheritAppConfig', hybrid(true)],
])('%s', (_name, serve) => {
  async function start(options: RateLimitModuleOptions, controller: Type) {
    const tcp = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } } as const;
    const started = await serve(options, [controller], tcp);
    const client = ClientProxyFactory.create(tcp);
    clients.push(client);
    const send = (pattern: string, data: unknown) =>
      lastValueFrom(client.send(pattern, data)).catch((error) => error);
    return { ...started, client, send };
  }

  itAppliesPolicies({
    async start(options, decorator) {
      @Controller()
      class Handlers {
        @MessagePattern('say') @decorator say(input: string) {
          return handle(input);
        }
      }
      const started = await start(options, Handlers);
      return { ...started, call: (input = '') => started.send('say', input) };
    },
    errorWith: (fields) => new RpcException(fields),
    refused: { statusCode: 429, error: 'Too Many Requests' },
    unavailable: { statusCode: 503 },
  });

  it('limits only decorated handlers, by their payload', async () => {
    @Controller()
    class Handlers {
      @MessagePattern('limited') @perUser limited() {
        return 'ok';
      }
      @MessagePattern('free') free() {
        return 'ok';
      }
      @MessagePattern('both') @Get() both() {
        return 'ok';
      }
    }
    const { send } = await start({ maxRequests: 0 }, Handlers);
    const answers = [];
    for (const user of ['ada', 'bob', 'ada']) answers.push(await send('limited', { user }));
    expect(answers).toMatchObject(['ok', 'ok', { statusCode: 429, policy: 'Handlers.limited' }]);
    expect([await send('free', {}), await send('both', {})]).toEqual(['ok', 'ok']);
  });

  it('drops the events of a client that is over its limit', async () => {
    const handled: string[] = [];
    @Controller()
    @perUser
    class Handlers {
      @EventPattern('seen') seen({ user }: { user: string }) {
        handled.push(user);
      }
    }
    const { client } = await start({}, Handlers);
    for (const user of ['ada', 'ada', 'ada', 'bob'])
      await lastValueFrom(client.emit('seen', { user }), { defaultValue: 0 });
    await eventually(() => expect(handled).toEqual(['ada', 'bob']));
  });

  it('does not start with a limit that has no keyFunction', async () => {
    @Controller()
    class Handlers {
      @MessagePattern('say') @RateLimit(5, 60) say() {}
    }
    await expect(start({}, Handlers)).rejects.toThrow(/Missing keyFunction .* Handlers\.say/);
  });
});

// Libraries for RabbitMQ or Discord call their handlers like this. With no type, Nest says 'http'.
it.each(['rmq', 'rpc', undefined])("passes another library's handler of context type %s", async (type) => {
  @Injectable()
  class Consumer {
    consume(message: string) {
      return `got ${message}`;
    }
  }
  const { app } = await startApp({ maxRequests: 0 }, { providers: [Consumer] });
  const consumer = app.get(Consumer);
  const unset = [undefined, undefined, undefined, undefined, undefined] as const;
  const consume = app
    .get(ExternalContextCreator)
    .create(consumer, consumer.consume as any, 'consume', ...unset, type);
  expect(await consume('it', { fields: {} })).toBe('got it');
});
