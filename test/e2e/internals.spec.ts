import { Controller } from '@nestjs/common';
import { GuardsConsumer } from '@nestjs/core/guards/guards-consumer.js';
import { MessagePattern, ServerKafka } from '@nestjs/microservices';
import { RateLimit } from 'nestjs-rate-limits';
import { isObservable, lastValueFrom, of } from 'rxjs';
import { GUARDS, HANDLERS } from '../../src/nest/internals/call-pipeline.js';
import { KAFKA_MESSAGES } from '../../src/nest/internals/kafka-messages.js';
import { RABBITMQ_DELIVERIES } from '../../src/nest/internals/rabbitmq-deliveries.js';
import * as thrown from '../../src/nest/internals/thrown-refusals.js';
import { Lifetime } from '../../src/nest/stages/lifetime.js';
import { startApp } from '../support/app.js';

describe('a parameter that a later Nest adds', () => {
  const followed = [];
  new Lifetime({ end() {} } as any, followed, 'rpc');
  const refusal = thrown.markThrown(new Error('Refused.'), { translate: async () => refusal });
  const errorWrappers = [
    thrown.HTTP_ERRORS,
    thrown.GRAPHQL_ERRORS,
    ...thrown.WS_ERRORS,
    ...thrown.RPC_ERRORS,
  ];
  const cases: [any, unknown[]][] = [
    [GUARDS, [[], followed, {}, {}, 'rpc']],
    [HANDLERS, [[], [], {}, {}, () => {}, 'rpc']],
    [HANDLERS, [[], followed, {}, {}, () => {}, 'rpc']],
    [RABBITMQ_DELIVERIES, [null, {}]],
    [RABBITMQ_DELIVERIES, [{}, {}]],
    [KAFKA_MESSAGES, [{ heartbeat: async () => {} }]],
    ...errorWrappers.flatMap((wrapper): any =>
      [new Error('Other.'), refusal].map((error) => [wrapper, [error, {}]]),
    ),
  ];

  it.each(cases.map(([wrapper, known]) => [`${wrapper.className}.${wrapper.methodName}`, wrapper, known]))(
    'reaches %s',
    async (_name, wrapper, known) => {
      const original = jest.fn(() => of('answer'));
      const self = { options: { noAck: false } };

      const answer = await wrapper.wrap(original).call(self, ...known, 'added', 'too');

      expect(isObservable(answer) && (await lastValueFrom(answer))).toBe('answer');
      expect(original.mock.calls.map((parameters) => parameters.slice(known.length))).toEqual([
        ['added', 'too'],
      ]);
      expect(original.mock.contexts).toEqual([self]);
    },
  );
});

it('a method that a later Nest renames is named at start-up, with what will not work', async () => {
  @Controller()
  class Jobs {
    @MessagePattern('run') @RateLimit({ strategy: 'concurrency', keyFunction: () => 'ada' }) run() {}
  }
  const renamed: [any, string][] = [
    [ServerKafka.prototype, 'handleMessage'],
    [GuardsConsumer.prototype, 'tryActivate'],
  ];
  const originals = renamed.map(([prototype, name]) => prototype[name]);
  for (const [prototype, name] of renamed) prototype[name] = undefined;

  const { logs } = await startApp({}, { controllers: [Jobs] }).finally(() =>
    renamed.forEach(([prototype, name], index) => (prototype[name] = originals[index])),
  );

  expect(logs.sort()).toEqual([
    expect.stringMatching(
      /^warn: Cannot find GuardsConsumer.tryActivate.* will not give back its concurrency place/,
    ),
    expect.stringMatching(/^warn: Cannot find ServerKafka.handleMessage.* retried for ever/),
  ]);
  expect((await startApp({}, { controllers: [Jobs] })).logs).toEqual([]);
});
