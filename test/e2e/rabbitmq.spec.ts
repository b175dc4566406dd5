import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type ArgumentsHost, Catch, Controller, UseFilters } from '@nestjs/common';
import {
  ClientProxyFactory,
  Ctx,
  EventPattern,
  MessagePattern,
  Payload,
  type RmqContext,
  Transport,
} from '@nestjs/microservices';
import { connect } from 'amqplib';
import { RateLimit, RateLimitService } from 'nestjs-rate-limits';
import { EMPTY, lastValueFrom } from 'rxjs';
import { startApp, startMicroservice } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { describeWith } from '../support/servers/index.js';
import { rabbitmq } from '../support/servers/rabbitmq.js';

const acknowledge = (context: RmqContext) => context.getChannelRef().ack(context.getMessage());

@Catch()
class Swallowing {
  catch() {
    return EMPTY;
  }
}

@Catch()
class Acknowledging {
  async catch(_error: unknown, host: ArgumentsHost) {
    for (let turn = 0; turn < 5; turn++) await nextTurn();
    acknowledge(host.switchToRpc().getContext());
  }
}

describeWith(rabbitmq, 'a consumer with a prefetch of 1', suite, { acceptsUrl: true });

function suite(server) {
  const cleanUps: (() => unknown)[] = [];
  afterEach(async () => {
    for (const cleanUp of cleanUps.splice(0)) await cleanUp();
  });

  async function start({ noAck = false, hasDeadLetters = true } = {}) {
    const handled: string[] = [];
    const perUser = RateLimit({ maxRequests: 1, keyFunction: (user) => user });
    @Controller()
    class Handlers {
      constructor(private readonly limits: RateLimitService) {}

      @EventPattern('guarded') @perUser guarded(@Payload() user: string, @Ctx() context: RmqContext) {
        handled.push(user);
        if (!noAck) acknowledge(context);
        return 'ok';
      }
      @MessagePattern('asked') @perUser asked(@Payload() user, @Ctx() context) {
        return this.guarded(user, context);
      }
      @EventPattern('swallowed') @perUser @UseFilters(Swallowing) swallowed(@Payload() user, @Ctx() context) {
        this.guarded(user, context);
      }
      @EventPattern('filtered') @perUser @UseFilters(Acknowledging) filtered(
        @Payload() user,
        @Ctx() context,
      ) {
        this.guarded(user, context);
      }
      @EventPattern('enforced') async enforced(@Payload() user, @Ctx() context) {
        await this.limits.enforce(user, { maxRequests: 1 });
        this.guarded(user, context);
      }
      @EventPattern('acknowledged') async acknowledged(@Payload() user, @Ctx() context) {
        acknowledge(context);
        await this.limits.enforce(user, { maxRequests: 1 });
        handled.push(user);
      }
    }

    const connection = await connect(server().url);
    const channel = await connection.createChannel();
    const { queue: deadQueue } = await channel.assertQueue('', { exclusive: true });
    const deadLetters: string[] = [];
    const keep = (message) => deadLetters.push(JSON.parse(message.content).data);
    await channel.consume(deadQueue, keep, { noAck: true });

    const routing = hasDeadLetters && { deadLetterExchange: '', deadLetterRoutingKey: deadQueue };
    const options = {
      urls: [server().url],
      queue: randomUUID(),
      queueOptions: { expires: 60_000, ...routing },
    };
    const consumer = { transport: Transport.RMQ, options: { ...options, noAck, prefetchCount: 1 } };
    const { logs } = await startMicroservice({ logRefusals: false }, { controllers: [Handlers] }, consumer);
    const client = ClientProxyFactory.create({ transport: Transport.RMQ, options });
    cleanUps.push(
      () => client.close(),
      () => connection.close(),
    );

    /** Sends three events from one user and one from another, and waits for the last. */
    async function flood(pattern: string) {
      for (const user of ['ada', 'ada', 'ada', 'bob'])
        await lastValueFrom(client.emit(pattern, user), { defaultValue: 0 });
      await eventually(() => expect(handled).toEqual(['ada', 'bob']));
    }
    const warnings = () => logs.filter((line) => line.startsWith('warn'));
    return { client, flood, deadLetters, warnings };
  }

  it.each(['guarded', 'enforced', 'swallowed'])(
    'dead-letters a refused event, and goes on: %s',
    async (pattern) => {
      const { flood, deadLetters, warnings } = await start();

      await flood(pattern);

      await eventually(() => expect(deadLetters).toEqual(['ada', 'ada']));
      expect(warnings()).toEqual([]);
    },
  );

  it.each([
    ['filtered', false],
    ['acknowledged', false],
    ['guarded', true],
  ])('leaves alone a message that is settled already: %s, noAck %p', async (pattern, noAck) => {
    const { flood, deadLetters, warnings } = await start({ noAck });

    await flood(pattern);

    expect([deadLetters, warnings()]).toEqual([[], []]);
  });

  it('warns once if the queue has nowhere to put a refused event', async () => {
    const { flood, warnings } = await start({ hasDeadLetters: false });

    await flood('guarded');

    expect(warnings()).toEqual([
      expect.stringMatching(/RabbitMQ drops them.*queueOptions.deadLetterExchange/),
    ]);
  });

  it('answers a refused request, and keeps it out of the dead letters', async () => {
    const { client, deadLetters } = await start();
    const answers = [];

    for (const user of ['ada', 'ada', 'bob'])
      answers.push(await lastValueFrom(client.send('asked', user)).catch((error) => error));

    expect(answers).toMatchObject(['ok', { statusCode: 429 }, 'ok']);
    expect(deadLetters).toEqual([]);
  });

  it('leaves in the queue an event that is waiting for room when the app shuts down', async () => {
    const seen: string[] = [];
    const keyFunction = (text: string) => seen.push(text) && 'vendor';
    @Controller()
    class Paced {
      @EventPattern('paced')
      @RateLimit({ maxRequests: 1, maxWaitMs: 120_000, keyFunction })
      paced(@Ctx() context: RmqContext) {
        acknowledge(context);
      }

      /** Any hook that takes a moment keeps the channel open after the waiters have been refused. */
      async beforeApplicationShutdown() {
        for (let turn = 0; turn < 20; turn++) await nextTurn();
      }
    }
    const options = { urls: [server().url], queue: randomUUID(), queueOptions: { expires: 60_000 } };
    const consumer = { transport: Transport.RMQ, options: { ...options, noAck: false, prefetchCount: 1 } };
    const { app } = await startApp(
      {},
      {
        controllers: [Paced],
        configure: (hybrid) => hybrid.connectMicroservice(consumer) && hybrid.startAllMicroservices(),
      },
    );
    const connection = await connect(server().url);
    cleanUps.push(() => connection.close());
    const channel = await connection.createChannel();
    for (const data of ['first', 'second'])
      channel.sendToQueue(options.queue, Buffer.from(JSON.stringify({ pattern: 'paced', data })));
    await eventually(() => expect(seen).toEqual(['first', 'second']));

    await app.close();

    await eventually(async () => expect((await channel.checkQueue(options.queue)).messageCount).toBe(1));
  });
}
