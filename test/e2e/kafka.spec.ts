import { randomUUID } from 'node:crypto';
import { type ArgumentsHost, Catch, Controller, UseFilters, UseInterceptors } from '@nestjs/common';
import { EventPattern, KafkaRetriableException, Payload, Transport } from '@nestjs/microservices';
import { Kafka, logLevel, Partitioners, type Producer } from 'kafkajs';
import { RateLimit, type RateLimitModuleOptions, RateLimitService } from 'nestjs-rate-limits';
import { EMPTY, throwError } from 'rxjs';
import { Limiter } from '../../src/limiter/limiter.js';
import { startApp } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { describeIfInstalled } from '../support/left-out.js';
import { fakeStore } from '../support/limiter.js';
import { recipe } from '../support/recipes.js';
import { startMockKafka } from '../support/servers/kafka.js';
import { run } from '../support/servers/recipe.js';

const catchAll = (handle: (error: any, host: ArgumentsHost) => unknown) => {
  @Catch()
  class Filter {
    catch = handle;
  }
  return new Filter();
};

describeIfInstalled('kcat', 'a Kafka consumer, on a mock broker', (kcat) => {
  const producerOptions = { createPartitioner: Partitioners.DefaultPartitioner };
  let kafka: Awaited<ReturnType<typeof startMockKafka>>;
  let producer: Producer;
  beforeAll(async () => {
    kafka = await startMockKafka(kcat);
    producer = new Kafka({ brokers: [kafka.broker], logLevel: logLevel.NOTHING }).producer(producerOptions);
    await producer.connect();
  });
  afterAll(async () => {
    await producer.disconnect();
    await kafka.stop();
  });

  /** Consumes one partition with three events from ann and then one from bob. Each user may have two an hour. */
  async function consume(by: string, options: RateLimitModuleOptions = {}, filters: object[] = []) {
    const topic = randomUUID();
    const handled: string[] = [];
    const passThrough = { intercept: (_context, next) => next.handle() };
    @Controller()
    @UseInterceptors(passThrough)
    class Consumer {
      constructor(private readonly limits: RateLimitService) {}

      @EventPattern(topic)
      @UseFilters(...filters)
      @(by === 'the guard' ? RateLimit('events') : () => {})
      async handle(@Payload() user: string) {
        if (by !== 'the guard') await this.limits.enforce(user, 'events');
        handled.push(user);
      }
    }
    const messages = ['ann', 'ann', 'ann', 'bob'].map((value) => ({ value, partition: 0 }));
    await producer.send({ topic, messages });

    const policies = { events: { maxRequests: 2, windowSeconds: 3600, keyFunction: (user) => user } };
    const started = await startApp({ policies, logRefusals: false, ...options }, { controllers: [Consumer] });
    const microservice = started.app.connectMicroservice({
      transport: Transport.KAFKA,
      options: {
        client: { brokers: [kafka.broker] },
        consumer: {
          groupId: topic,
          heartbeatInterval: 100,
          maxWaitTimeInMs: 50,
          retry: { retries: 1000, maxRetryTime: 100 },
        },
        producer: producerOptions,
        subscribe: { fromBeginning: true },
      },
    });
    await microservice.listen();
    const [, consumer] = microservice.unwrap<any[]>();
    const untilHandled = (users: string) => eventually(() => expect(handled.join(' ')).toBe(users));
    return { ...started, topic, consumer, untilHandled };
  }

  it("the manual's filter sends a refused event to a dead-letter topic", async () => {
    const { DeadLetters } = recipe('Kafka', {}, 'transports');
    const { untilHandled, topic } = await consume('the guard', {}, [DeadLetters]);
    await untilHandled('ann ann bob');

    const { stdout } = await run(kcat, ['-C', '-e', '-q', '-b', kafka.broker, '-t', `${topic}.refused`]);
    expect(stdout).toBe('"ann"\n');
  });

  describe.each(['the guard', 'enforce()'])('limited by %s', (by) => {
    it.each([
      ['no filter', {}, []],
      ['an exceptionFactory', { exceptionFactory: () => new Error('Slow down.') }, []],
      ['a filter that rewords it', {}, [catchAll(({ message }) => throwError(() => ({ message })))]],
    ])('skips a refused event, with %s, and warns once', async (_title, options, filters) => {
      const policies = { events: { maxRequests: 1, keyFunction: (user) => user } };
      const { untilHandled, logs } = await consume(by, { policies, ...options }, filters);
      await untilHandled('ann bob');
      expect(logs.filter((line) => /^warn|eachMessage|Crash/.test(line))).toEqual([
        expect.stringMatching(/Refused events on the Kafka topic ".*" are skipped/),
      ]);
    });

    it('lets a filter dead-letter the event, and retries until it has', async () => {
      const deadLetters: string[] = [];
      const failures = [new Error('The broker is busy.'), new KafkaRetriableException('Again.')];
      const filter = catchAll(async (_error, host) => {
        if (failures.length > 0) throw failures.shift();
        deadLetters.push(host.switchToRpc().getData());
        return EMPTY;
      });
      const { untilHandled, logs } = await consume(by, {}, [filter]);
      await untilHandled('ann ann bob');
      expect(deadLetters).toEqual(['ann']);
      expect(logs.filter((line) => line.startsWith('warn'))).toEqual([]);
    });

    it("retries an event that onStoreError: 'deny' refuses", async () => {
      const { storage, link } = fakeStore();
      link.before = () => Promise.reject(new Error('The store is down.'));
      const { untilHandled, logs, clock } = await consume(by, { storage, onStoreError: 'deny' });
      await eventually(() =>
        expect(logs.filter((line) => /eachMessage/.test(line)).length).toBeGreaterThan(1),
      );
      link.before = async () => {};
      clock.advance(60_000);
      await untilHandled('ann ann bob');
    });

    it('sends heartbeats while an event waits for room', async () => {
      const events = { maxRequests: 2, windowSeconds: 8, keyFunction: (user) => user, maxWaitMs: 60_000 };
      const { app, consumer, clock, untilHandled } = await consume(by, { policies: { events } });
      await eventually(() => expect(app.get(Limiter).waitingRoom.size).toBe(1));
      for (let count = 0; count < 3; count++)
        await new Promise((resolve) => consumer.on(consumer.events.HEARTBEAT, resolve));
      await untilHandled('ann ann');
      clock.advance(8000);
      await untilHandled('ann ann ann bob');
    });
  });
});
