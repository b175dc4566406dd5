import { AsyncLocalStorage } from 'node:async_hooks';
import { performance } from 'node:perf_hooks';
import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { Batcher } from '../../src/stores/batcher.js';
import { TWO_HALVES } from '../../src/stores/optimistic/two-halves.js';
import { command } from '../support/redis-commands.js';

const requestContext = new AsyncLocalStorage<string>();
afterAll(() => requestContext.disable());

/** Commands are told apart by their `nowMs`. Each batch waits until the test settles it. */
function setUp(maxBatchSize = 3, maxInFlight = 1, options = {}) {
  const batches: { ids: unknown[]; context?: string; answer(results?: any[]): void; fail(error): void }[] =
    [];
  const batcher = new Batcher(
    (commands) =>
      new Promise((resolve, fail) => {
        const ids = commands.map(({ nowMs }) => nowMs);
        const answer = (results: any[] = ids.map((nowMs) => ({ nowMs, outcomes: [] }))) => resolve(results);
        batches.push({ ids, context: requestContext.getStore(), answer, fail });
      }),
    { maxBatchSize, maxInFlight, ...options },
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

  it.each([
    [3, [3]],
    [4, [2, 2]],
    [14, [7, 7]],
    [40, [10, 10, 10]],
  ])('sends %d commands that follow an answer as %j', async (count, sizes) => {
    const { batches, submit, sent } = setUp(10, 3, { minBatchSize: 2 });
    const first = [0, 1, 2, 3].map(submit);
    expect(await sent()).toEqual([[0, 1, 2, 3]]);
    batches.pop()!.answer();
    await first[0];

    for (let i = 0; i < count; i++) void submit(i);
    expect((await sent()).map((ids) => ids.length)).toEqual(sizes);
  });

  it('sends a whole queue at once where only one batch can be in flight', async () => {
    const { batches, submit, sent } = setUp(10, 1, { minBatchSize: 2 });
    void submit(0);
    await sent();
    for (let i = 0; i < 8; i++) void submit(i);
    batches.pop()!.answer();
    expect((await sent()).map((ids) => ids.length)).toEqual([8]);
  });

  it('never holds more than 20,000, and has room again when those time out', async () => {
    const { batches, submit, sent } = setUp();
    void submit(0);
    await turn();
    let held = 0;
    const waiting = Array.from({ length: 20_000 }, () => submit(1));
    await turn();
    waiting.push(submit(2));
    for (const answer of waiting) void (held++, answer.then(() => held--));
    await turn();
    expect(held).toBe(16_000);
    expect(await waiting[0]).toMatch(/more checks are waiting/);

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

describe('the batcher before a store that serves 50 commands in 20 ms, with a timeout of a second', () => {
  afterEach(() => jest.restoreAllMocks());

  /** Each step is one batch long. `arrivals` gives its commands, by who sends them. */
  async function simulate(
    arrivals: (step: number) => Record<string, any[]>,
    stepMs: (step: number) => number = () => 20,
  ) {
    let nowMs = 0;
    jest.spyOn(performance, 'now').mockImplementation(() => nowMs);
    let finishBatch: (() => void) | undefined;
    const order: number[] = [];
    const batcher = new Batcher(
      async (commands) => {
        await new Promise<void>((resolve) => (finishBatch = resolve));
        return commands.map((sent) => (order.push(sent.nowMs!), { nowMs, outcomes: [] }));
      },
      { maxBatchSize: 50, maxInFlight: 1, timeoutMs: 1000 },
    );
    const shed: Record<string, number> = {};
    let [serial, longestMs] = [0, 0];
    for (let step = 0; step < 100 || finishBatch; step++) {
      for (const [sender, commands] of Object.entries(step < 100 ? arrivals(step) : {})) {
        shed[sender] ??= 0;
        for (const sent of commands) {
          const sinceMs = nowMs;
          void batcher
            .submit({ ...sent, nowMs: serial++ })
            .catch(({ reason }) => (shed[sender] += reason === 'overload' ? 1 : NaN))
            .then(() => (longestMs = Math.max(longestMs, nowMs - sinceMs)));
        }
      }
      await turn();
      nowMs += stepMs(step);
      finishBatch = void finishBatch?.();
      await turn();
    }
    expect(longestMs).toBeLessThan(1000);
    expect(order).toEqual([...order].sort((a, b) => a - b));
    return { shed, served: order.length };
  }

  const many = (length, charges: (id: string) => object, step = 0, kind = 'consume') =>
    Array.from({ length }, (_, i) => command(kind, charges(`${step}.${i}`)));
  const on = (scope, client) => ({ scope, client });

  it('sheds nothing of a burst that it can serve in time', async () => {
    const { shed } = await simulate((step) => ({ all: many(step === 5 ? 1900 : 0, (id) => on('a', id)) }));
    expect(shed).toEqual({ all: 0 });
  });

  it('sheds nothing for one slow batch', async () => {
    const steady = (step) => ({ all: many(step === 10 ? 400 : 10, (id) => on('a', id)) });
    expect((await simulate(steady, (step) => (step === 10 ? 500 : 20))).shed).toEqual({ all: 0 });
  });

  it.each([
    ['one key', () => on('a', 'flood'), (id) => on('a', `by${id}`)],
    ['ten keys', (id) => on('a', id.at(-1)), (id) => on('a', `by${id}`)],
    ['ever new keys of another limit', (id) => on('a', id), () => on('b', 'by')],
    [
      'ever new accounts from one address',
      (id) => [on('ip', 'flood'), on('account', id)],
      (id) => [on('ip', `ip${id}`), on('account', `by${id}`)],
    ],
    [
      'one key, under a limit that all share',
      () => [on('all', 'all'), on('a', 'flood')],
      (id) => [on('all', 'all'), on('a', `by${id}`)],
    ],
  ])('sheds only the flood on %s, and keeps the store busy', async (_, flooder, bystander) => {
    const { shed, served } = await simulate((step) => ({
      bystanders: many(5, bystander, step),
      refunds: many(2, flooder, step, 'refund'),
      flood: many(200, flooder, step),
    }));
    expect(shed).toMatchObject({ bystanders: 0, refunds: 0 });
    expect(shed.flood).toBeGreaterThan(10_000);
    expect(served).toBeGreaterThanOrEqual(5000);
  });
});

describe('for a store that runs batches in any order', () => {
  const OPTIONS = { ...TWO_HALVES, maxBatchSize: 8, maxInFlight: 2, minBatchSize: 2 };

  /** Each command is the letters of its clients. */
  function start() {
    const running: { ids: number[]; clients: string[]; answer(): void }[] = [];
    const batcher = new Batcher(
      (commands) =>
        new Promise((resolve) => {
          running.push({
            ids: commands.map(({ nowMs }) => nowMs!),
            clients: commands.flatMap(({ charges }) => charges.map(({ client }) => client)),
            answer: () => resolve(commands.map(() => ({ nowMs: 0, outcomes: [] }))),
          });
        }),
      OPTIONS,
    );
    let nextId = 0;
    const submit = (clients: string) =>
      void batcher.submit(
        command(
          'consume',
          [...clients].map((client) => ({ client })),
          nextId++,
        ),
      );
    return { running, submit };
  }

  it.each([
    [
      'different clients in two batches',
      'a b c d e f',
      [
        [0, 1, 2],
        [3, 4, 5],
      ],
    ],
    ['too few for two in one', 'a b c', [[0, 1, 2]]],
    ['one client in one', 'a a a a a a', [[0, 1, 2, 3, 4, 5]]],
    [
      'a busy client beside the others',
      'a a a b a c',
      [
        [0, 1, 2, 4],
        [3, 5],
      ],
    ],
    ['nothing ahead of a command that joins the two', 'a b c d ad d', [[0, 1, 2], [3]]],
  ])('sends %s', async (_, commands, batches) => {
    const { running, submit } = start();
    submit('z');
    await turn();
    commands.split(' ').forEach(submit);
    running.pop()!.answer();
    await turn();
    expect(running.map(({ ids }) => ids.map((id) => id - 1))).toEqual(batches);
  });

  it('sheds nothing of a burst that a server can serve in time, one batch after another', async () => {
    let nowMs = 0;
    const now = jest.spyOn(performance, 'now').mockImplementation(() => nowMs);
    const finishes: (() => void)[] = [];
    const batcher = new Batcher(
      (commands) =>
        new Promise((resolve) => finishes.push(() => resolve(commands.map(() => ({ nowMs, outcomes: [] }))))),
      { ...OPTIONS, timeoutMs: 1000 },
    );

    const answers = Promise.allSettled(
      Array.from({ length: 30 * OPTIONS.maxBatchSize }, (_, i) =>
        batcher.submit(command('consume', { client: `${i}` })),
      ),
    );
    for (await turn(); finishes.length > 0; await turn()) {
      nowMs += 20;
      finishes.shift()!();
    }
    now.mockRestore();

    expect((await answers).filter(({ status }) => status === 'rejected')).toEqual([]);
  });

  it("never has a client in two batches at once, and sends each client's commands in order", async () => {
    const clients = fc.uniqueArray(fc.constantFrom(...'abcdefghijkl'), { minLength: 1, maxLength: 2 });
    const step = fc.record({ commands: fc.array(clients, { maxLength: 12 }), endsNewer: fc.boolean() });
    let overlaps = 0;

    const property = fc.asyncProperty(fc.array(step, { maxLength: 12 }), async (steps) => {
      const { running, submit } = start();
      const submitted: string[][] = [];
      const ended: number[] = [];
      for (let i = 0; i < steps.length || running.length > 0; i++) {
        const { commands = [], endsNewer = false } = steps[i] ?? {};
        for (const each of commands) submit(each.join(''));
        submitted.push(...commands);
        await turn();
        if (running.length === 2) {
          overlaps++;
          expect(running[0].clients.filter((client) => running[1].clients.includes(client))).toEqual([]);
        }
        const batch = endsNewer ? running.pop() : running.shift();
        ended.push(...(batch?.ids ?? []));
        batch?.answer();
        await turn();
      }

      for (const client of 'abcdefghijkl') {
        const isOwn = (id: number) => submitted[id].includes(client);
        expect(ended.filter(isOwn)).toEqual([...submitted.keys()].filter(isOwn));
      }
    });

    await fc.assert(property, { seed: 7, numRuns: 60 });
    expect(overlaps).toBeGreaterThan(30);
  });
});
