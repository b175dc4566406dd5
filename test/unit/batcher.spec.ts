import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as turn } from 'node:timers/promises';
import { Batcher } from '../../src/stores/batcher.js';
import { command } from '../support/redis-commands.js';

const requestContext = new AsyncLocalStorage<string>();
afterAll(() => requestContext.disable());

/** Commands are told apart by their `nowMs`. Each batch waits until the test settles it. */
function setUp(maxBatchSize = 3, maxInFlight = 1) {
  const batches: { ids: unknown[]; context?: string; answer(results?: any[]): void; fail(error): void }[] =
    [];
  const batcher = new Batcher(
    (commands) =>
      new Promise((resolve, fail) => {
        const ids = commands.map(({ nowMs }) => nowMs);
        const answer = (results: any[] = ids.map((nowMs) => ({ nowMs, outcomes: [] }))) => resolve(results);
        batches.push({ ids, context: requestContext.getStore(), answer, fail });
      }),
    { maxBatchSize, maxInFlight },
  );
  const submit = (id: number) => {
    const sent = command('consume', {}, id);
    const answer = batcher.submit(sent).then(
      ({ nowMs }) => nowMs,
      ({ message }) => message,
    );
    return Object.assign(answer, { abandon: () => (sent.abandoned = true) });
  };
  return { batcher, batches, submit, sent: async () => (await turn(), batches.map(({ ids }) => ids)) };
}

describe('the batcher', () => {
  it('sends what came during one call in the next, in order and within its bounds', async () => {
    const { batches, submit, sent } = setUp(3, 2);
    const answers = [1, 2, 3, 4].map(submit);
    expect(await sent()).toEqual([[1, 2, 3], [4]]);
    answers.push(...[5, 6].map(submit));
    expect(await sent()).toHaveLength(2);

    batches[1].answer();
    expect((await sent())[2]).toEqual([5, 6]);
    for (const { answer } of batches) answer();
    expect(await Promise.all(answers)).toEqual([1, 2, 3, 4, 5, 6]);
  });

  it('fails one command for its own error, a batch for a rejection, and carries on', async () => {
    const { batches, submit } = setUp(2);
    const answers = [1, 2, 3, 4, 5].map(submit);
    await turn();
    batches[0].answer([new Error('corrupt'), { nowMs: 2, outcomes: [] }]);
    await turn();
    batches[1].fail(new Error('down'));
    await turn();
    batches[2].answer();
    expect(await Promise.all(answers)).toEqual(['corrupt', 2, 'down', 'down', 5]);
  });

  it('drops a command that was abandoned in the queue', async () => {
    const { batches, submit, sent } = setUp(1);
    const answers = [1, 2, 3].map(submit);
    await turn();
    answers[1].abandon();
    batches[0].answer();
    expect(await sent()).toEqual([[1], [3]]);
    expect(await answers[1]).toMatch(/timed out/);
  });

  it('refuses at once when 20,000 wait, and has room again when those time out', async () => {
    const { batches, submit, sent } = setUp();
    void submit(0);
    await turn();
    const waiting = Array.from({ length: 20_000 }, () => submit(1));
    expect(await submit(2)).toMatch(/20000 checks are already waiting/);

    for (const { abandon } of waiting) abandon();
    void submit(3);
    batches[0].answer();
    expect(await sent()).toEqual([[0], [3]]);
  });

  it('runs a batch in the async context of no request', async () => {
    const { batches, submit } = setUp();
    void requestContext.run('request', submit, 1);
    await turn();
    expect(batches).toMatchObject([{ context: undefined }]);
  });

  it('drains the queue as well as the batch in flight', async () => {
    const { batcher, batches, submit } = setUp(1);
    [1, 2].forEach(submit);
    const drained = jest.fn();
    void batcher.drain().then(drained);
    for (const index of [0, 1]) {
      await turn();
      expect(drained).not.toHaveBeenCalled();
      batches[index].answer();
    }
    await turn();
    expect(drained).toHaveBeenCalled();
  });
});
