import { setImmediate as nextTurn } from 'node:timers/promises';
import type { StoreCommand } from '../../src/core/store.js';
import { Batcher } from '../../src/stores/batcher.js';

/** A batcher whose store answers only when told to. A command is known by its `nowMs`. */
function start() {
  const batches: { ids: unknown[]; end: (failure?: Error) => Promise<void> }[] = [];
  const batcher = new Batcher(
    (commands) =>
      new Promise((resolve, reject) => {
        const answers = commands.map(({ nowMs }) =>
          nowMs! < 0 ? new Error('bad row') : { nowMs: nowMs!, outcomes: [] },
        );
        const end = (failure?: Error) => nextTurn(failure ? reject(failure) : resolve(answers));
        batches.push({ ids: commands.map(({ nowMs }) => nowMs), end });
      }),
    { maxBatchSize: 3, maxInFlight: 1 },
  );
  const submit = (nowMs: number) => {
    const command: StoreCommand = { kind: 'consume', charges: [], nowMs, abandoned: false };
    const answer = batcher.submit(command).then(
      (result) => result.nowMs,
      (error: Error) => error.message,
    );
    return Object.assign(answer, { command });
  };
  return { batcher, batches, submit };
}

it('sends what arrives during a batch in the next ones, in order, and drains them', async () => {
  const { batcher, batches, submit } = start();
  const first = submit(1);
  await nextTurn();
  const later = [2, 3, 4, 5].map(submit);
  const drained = jest.fn();
  void batcher.drain().then(drained);

  for (let index = 0; index < 3; index++) {
    expect([batches.length, drained.mock.calls.length]).toEqual([index + 1, 0]);
    await batches[index].end();
  }
  expect(batches.map(({ ids }) => ids)).toEqual([[1], [2, 3, 4], [5]]);
  expect(await Promise.all([first, ...later])).toEqual([1, 2, 3, 4, 5]);
  expect(drained).toHaveBeenCalled();
});

it('fails a whole batch for a rejection, and one command for its own error', async () => {
  const { batches, submit } = start();
  const answers = [1, 2, 3, -4, 5].map(submit);
  await nextTurn();
  await batches[0].end(new Error('down'));
  await batches[1].end();

  expect(await Promise.all(answers)).toEqual(['down', 'down', 'down', 'bad row', 5]);
});

it('bounds its queue, and drops commands that nobody waits for', async () => {
  const { batches, submit } = start();
  void submit(0);
  await nextTurn();
  const queued = Array.from({ length: 20_000 }, () => submit(1));
  expect(await submit(2)).toBe('20000 checks are already waiting for the store');

  for (const { command } of queued) command.abandoned = true;
  void submit(3);
  await batches[0].end();
  expect(batches[1].ids).toEqual([3]);
  expect(await queued[0]).toBe('the check timed out before it reached the store');
});
