import assert from 'node:assert/strict';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { Catch, Controller, UseFilters } from '@nestjs/common';
import { ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import { RateLimit, RateLimitService } from 'nestjs-rate-limits';
import { firstValueFrom } from 'rxjs';
import { test, withApp } from './harness.js';

@Catch()
class Rethrowing {
  catch(error: unknown): never {
    throw error;
  }
}

@Controller()
class MailController {
  constructor(private readonly limits: RateLimitService) {}

  @MessagePattern('text')
  text(): Promise<object> {
    return this.limits.enforce('ada', { maxRequests: 0 });
  }

  @MessagePattern('call')
  @UseFilters(Rethrowing)
  call(): Promise<object> {
    return this.text();
  }

  @MessagePattern('mail')
  @RateLimit({ maxRequests: 1, keyFunction: (data) => data.to })
  mail(): string {
    return 'sent';
  }
}

/** Nest 10 does not tell which port it was given for port 0. */
async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

test("a hybrid app's decorated message handler is limited, and enforce() refuses alike", () =>
  withApp({ controllers: [MailController] }, async (_url, app) => {
    const tcp = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } } as const;
    await app.connectMicroservice(tcp).listen();
    const client = ClientProxyFactory.create(tcp);
    const mail = (to: string) => firstValueFrom(client.send('mail', { to }));
    try {
      assert.equal(await mail('ada'), 'sent');
      await assert.rejects(mail('ada'), { statusCode: 429, retryAfterSeconds: 60 });
      assert.equal(await mail('bob'), 'sent');
      await assert.rejects(firstValueFrom(client.send('text', {})), { statusCode: 429 });
      await assert.rejects(firstValueFrom(client.send('call', {})), { statusCode: 429 });
    } finally {
      await client.close();
    }
  }));
