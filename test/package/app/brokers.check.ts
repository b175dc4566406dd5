import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { Controller, Inject } from '@nestjs/common';
import { ClientProxyFactory, Ctx, EventPattern, Payload, Transport } from '@nestjs/microservices';
import { RateLimit, RateLimitService } from 'nestjs-rate-limits';
import { lastValueFrom } from 'rxjs';
import { test, withApp } from './harness.js';

const ONE_EACH = { maxRequests: 1, keyFunction: (user: string) => user };

/** Sends two events from ada and then one from bob, which a consumer that stalls on ada's second never handles. */
async function assertBobIsServed(
  transport: { transport: Transport; options: object },
  by: string,
  settle: (context: any) => void = () => {},
) {
  const topic = randomUUID();
  const handled: string[] = [];
  const users = new EventEmitter();
  @Controller()
  class Consumer {
    constructor(@Inject(RateLimitService) private readonly limits: RateLimitService) {}

    @EventPattern(topic)
    @RateLimit(by === 'the guard' ? ONE_EACH : { ...ONE_EACH, maxRequests: 100 })
    async handle(@Payload() user: string, @Ctx() context: unknown): Promise<void> {
      if (by !== 'the guard') await this.limits.enforce(user, { maxRequests: 1 });
      handled.push(user);
      settle(context);
      users.emit(user);
    }
  }
  await withApp({ controllers: [Consumer] }, async (_url, app) => {
    app.useLogger(false);
    const client = ClientProxyFactory.create(transport as never) as any;
    try {
      for (const value of ['ada', 'ada', 'bob']) {
        // On Kafka, one key keeps them in one partition.
        const event = client.subscribeToResponseOf ? { key: 'all', value } : value;
        await lastValueFrom(client.emit(topic, event), { defaultValue: undefined });
      }
      const consumer = { ...transport, options: { ...transport.options, noAck: false } };
      const served = once(users, 'bob', { signal: AbortSignal.timeout(50_000) });
      await Promise.all([app.connectMicroservice(consumer).listen(), served]);
      assert.deepEqual(handled, ['ada', 'bob']);
    } finally {
      await client.close();
    }
  });
}

for (const by of ['the guard', 'enforce()']) {
  test(`RabbitMQ: an event that ${by} refuses does not stall the consumer`, () => {
    const urls = [process.env.PACKAGE_RABBITMQ_URL];
    const options = { urls, queue: randomUUID(), prefetchCount: 1 };
    return assertBobIsServed({ transport: Transport.RMQ, options }, by, (context) =>
      context.getChannelRef().ack(context.getMessage()),
    );
  });

  test(`Kafka: an event that ${by} refuses does not stall the partition`, () => {
    const options = {
      client: { brokers: [process.env.PACKAGE_KAFKA_BROKER], logLevel: 0 },
      consumer: { groupId: randomUUID(), maxWaitTimeInMs: 100 },
      subscribe: { fromBeginning: true },
      producerOnlyMode: true,
    };
    return assertBobIsServed({ transport: Transport.KAFKA, options }, by);
  });
}
