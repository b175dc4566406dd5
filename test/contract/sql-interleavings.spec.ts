// Several nodes take turns on a few budgets. Between a node's guess and its write, others charge, refund,
// reset and purge, and some answers are lost. Every answer must be the naive model's.
import fc from 'fast-check';
import type { Charge } from '../../src/core/store.js';
import { STRATEGY_NAMES } from '../../src/core/strategy.js';
import {
  chargeOf,
  commandOf,
  describeServerEngines,
  describeSqliteEngines,
  internalsOf,
  type SqlEngine,
  START_MS,
} from '../support/sql-engines.js';
import { NaiveBudget } from '../unit/naive-model.js';

const NODES = 3;
const LIMIT = 6;
const WINDOW_MS = 20_000;

const action = fc.record({
  kind: fc.constantFrom('consume', 'consume', 'consume', 'consume', 'refund', 'reset', 'purge', 'peek'),
  strategies: fc.shuffledSubarray([...STRATEGY_NAMES], { minLength: 1 }),
  cost: fc.integer({ min: 1, max: 3 }),
});
const step = fc.record({
  node: fc.nat(NODES - 1),
  elapsedMs: fc.constantFrom(0, 0, 1, 700, 3000, 9000, 45_000),
  action,
  /** One is done by another node before each statement of the action. */
  intrusions: fc.array(action, { maxLength: 2 }),
  losesReply: fc.nat(7).map((roll) => roll === 0),
});
/** Enough intrusions to drive a batch to its locks, where it then stays for a while. */
const lastStep = fc.record({
  ...{ node: fc.constant(0), elapsedMs: fc.constant(45_000), losesReply: fc.constant(false) },
  action: fc.constant({ kind: 'consume', strategies: [...STRATEGY_NAMES], cost: 1 }),
  intrusions: fc.constant(Array(5).fill({ kind: 'consume', strategies: ['tokenBucket'], cost: 1 })),
});

type Action = typeof action extends fc.Arbitrary<infer T> ? T : never;

/** Calls `hooks` around each statement that a store sends outside a transaction. */
function intercept(store: object, hooks: { before(): Promise<void>; after(text: string): void }) {
  const { driver } = (store as any).source;
  const { connect } = driver;
  driver.connect = async () => {
    const connection = await connect();
    let isInTransaction = false;
    for (const method of ['select', 'execute', 'executeForInsertId']) {
      const send = connection[method].bind(connection);
      connection[method] = async (text: string, ...rest: unknown[]) => {
        isInTransaction ||= /^(BEGIN|SET TRANSACTION)/.test(text);
        if (!isInTransaction) await hooks.before();
        const answer = await send(text, ...rest);
        hooks.after(text);
        return answer;
      };
    }
    return connection;
  };
}

function agreesWithTheModel(engine: SqlEngine): void {
  it.each([1, 2, 3])('answers as the naive model does, with seed %d', async (seed) => {
    let nowMs = START_MS;
    const dataSource = await engine.open();
    const nodes: Awaited<ReturnType<SqlEngine['openStore']>>[] = [];
    while (nodes.length < NODES) nodes.push(await engine.openStore(dataSource, {}, { clock: () => nowMs }));

    const newBudget = (strategy: string) => new NaiveBudget(strategy, LIMIT, WINDOW_MS);
    const model = Object.fromEntries(STRATEGY_NAMES.map((strategy) => [strategy, newBudget(strategy)]));
    const leftOf = (charges: Charge[]) => charges.map(({ strategy }) => model[strategy].remainingAt(nowMs));
    let refundable: { charge: Charge; undo(nowMs: number): void }[] = [];
    const send = async (node: number, kind, charges: Charge[]) =>
      (await nodes[node].execute(commandOf(kind, charges, nowMs))).outcomes;

    async function consume(node: number, charges: Charge[]) {
      const outcomes = await send(node, 'consume', charges).catch((error) => {
        expect(error.message).toBe('lost');
      });
      intrusions = [];
      const before = leftOf(charges);
      const fits = charges.every(({ cost }, index) => cost <= before[index]);
      const seen = outcomes ?? (await send((node + 1) % NODES, 'peek', charges));
      // A command whose answer was lost is applied whole and once, or not at all.
      const wasApplied = fits && (outcomes !== undefined || seen[0].remaining !== before[0]);
      for (const [index, charge] of wasApplied ? charges.entries() : []) {
        const undo = model[charge.strategy].spend(charge.cost, nowMs);
        if (outcomes)
          refundable.push({ charge: { ...charge, lapsesAtMs: outcomes[index].lapsesAtMs }, undo });
      }
      expect(seen.map(({ remaining }) => remaining)).toEqual(leftOf(charges));
      if (outcomes) expect(outcomes.every((outcome) => outcome.fits)).toBe(fits);
    }

    async function act(node: number, { kind, strategies, cost }: Action) {
      const charges = strategies.map((strategy) =>
        chargeOf({ strategy, cost, limit: LIMIT, windowMs: WINDOW_MS }),
      );
      if (kind === 'consume') return consume(node, charges);
      if (kind === 'purge') return void (await internalsOf(nodes[node]).purge());
      if (kind === 'peek') {
        const outcomes = await send(node, 'peek', charges);
        return expect(outcomes.map(({ remaining }) => remaining)).toEqual(leftOf(charges));
      }
      if (kind === 'reset') {
        await send(node, 'reset', charges);
        for (const strategy of strategies) model[strategy] = newBudget(strategy);
        return void (refundable = refundable.filter(({ charge }) => !strategies.includes(charge.strategy)));
      }
      // A reset in the middle of a refund would leave the model nothing to undo.
      const [latest] = refundable.splice(-1);
      if (!latest) return;
      intrusions = intrusions.filter((intrusion) => intrusion.kind !== 'reset');
      await send(node, 'refund', [latest.charge]);
      latest.undo(nowMs);
    }

    let acting = -1;
    let intrusions: Action[] = [];
    let losesReply = false;
    const counts = { intrusions: 0, lostReplies: 0 };
    for (const [node, store] of nodes.entries()) {
      intercept(store, {
        async before() {
          if (node !== acting || intrusions.length === 0) return;
          const [next, ...later] = intrusions;
          await act((node + 1) % NODES, next);
          intrusions = later;
          counts.intrusions++;
        },
        after(text) {
          if (node !== acting || !losesReply || !/INSERT INTO|UPDATE .*\s+SET/.test(text)) return;
          losesReply = false;
          counts.lostReplies++;
          throw new Error('lost');
        },
      });
    }

    const [steps, [last]] = [fc.sample(step, { seed, numRuns: 120, unbiased: true }), fc.sample(lastStep, 1)];
    for (const each of [...steps, last]) {
      nowMs += each.elapsedMs;
      [acting, intrusions] = [each.node, [...each.intrusions]];
      losesReply = each.losesReply && each.action.kind === 'consume';
      await act(each.node, each.action as Action);
    }
    expect(counts.intrusions).toBeGreaterThan(50);
    expect(counts.lostReplies).toBeGreaterThan(0);
  });
}

describeServerEngines(agreesWithTheModel);
describeSqliteEngines(agreesWithTheModel);
