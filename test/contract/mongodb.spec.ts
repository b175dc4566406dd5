import { setTimeout as sleep } from 'node:timers/promises';
import { MongoStore } from 'nestjs-rate-limits/mongodb';
import { budgetDigest } from '../../src/core/digest.js';
import type { Charge, CommandKind, StoreContext } from '../../src/core/store.js';
import { freshPlace } from '../support/engines.js';
import { eventually } from '../support/eventually.js';
import { describeWith } from '../support/servers/index.js';
import { adminCommand, mongodb, mongodbReplicaSet, mongos } from '../support/servers/mongodb.js';
import { chargeOf, commandOf, START_MS } from '../support/sql-engines.js';
import { connect } from '../support/stores.js';

const [A, B] = [chargeOf({ client: 'a' }), chargeOf({ client: 'b' })];

const closers: (() => Promise<void>)[] = [];
afterEach(async () => {
  for (const close of closers.splice(0)) await close();
});

/** Gives the way to open nodes that share a new collection. */
function nodesOn(url: string) {
  const place = freshPlace({ target: 'mongodb' }, url);
  return async (options: object = {}, context: Partial<StoreContext> = {}) => {
    const connection = { monitorCommands: true, ...options };
    const { store, raw: db, close } = await connect('mongodb', url, { store: place.store, connection });
    closers.push(() => store.close!(), close);
    await store.open!({ clock: () => START_MS, timeoutMs: 30_000, warn() {}, ...context });
    const sent: any[] = [];
    db.client.on('commandStarted', (event) => sent.push(event));
    const run = async (kind: CommandKind, ...charges: Charge[]) =>
      (await store.execute(commandOf(kind, charges))).outcomes.map(({ remaining }) => remaining);
    const documents = db.collection((place.store as any).collectionName);
    return { store, db, documents, sent, run };
  };
}

/** Runs `interrupt` when a node has held its budgets, and is about to write them. */
function beforeHeldWrite(store: any, interrupt: () => Promise<unknown>) {
  const bulkWrite = store.collection.bulkWrite.bind(store.collection);
  const spy = jest.spyOn(store.collection, 'bulkWrite').mockImplementation(async (updates: any, options) => {
    if (updates[0].updateOne.filter.holder) await (spy.mockRestore(), interrupt());
    return bulkWrite(updates, options);
  });
}

it('names the right argument for a wrong one, and shows no password', () => {
  const db = { databaseName: 'app', collection() {}, async command() {} };
  expect(() => new MongoStore('mongodb://user:secret@host' as never)).toThrow(
    "Invalid db: 'String' in new MongoStore(). Pass client.db() from 'mongodb', or Mongoose's connection.db",
  );
  expect(() => new MongoStore(undefined as never)).toThrow('once it has connected');
  for (const collectionName of ['', 'a$b', 'system.users', 'a..b', 'a.', 'a'.repeat(121)])
    expect(() => new MongoStore(db, { collectionName })).toThrow('Invalid collectionName');
  expect(() => new MongoStore(db, { tableName: 'a' } as never)).toThrow('The options are collectionName');
});

describeWith(mongodb, 'a standalone server', (server) => {
  it('takes one round trip for a limit, and three for several', async () => {
    const { run, sent } = await nodesOn(server().url)();
    expect([await run('consume', A), await run('consume', A)]).toEqual([[4], [3]]);
    expect(sent.splice(0)).toHaveLength(2);
    expect(await run('consume', A, B)).toEqual([2, 4]);
    expect(sent).toHaveLength(3);
  });

  it("has the server delete a budget after it ends, whatever the app's clock says", async () => {
    const { run, documents } = await nodesOn(server().url)();
    const beforeMs = Date.now();
    await run('consume', A);

    const [{ deleteAt, ...budget }] = await documents.find().toArray();
    expect(budget).toEqual({
      _id: budgetDigest(A),
      state: `[1,1,${START_MS + 60_000},0,0]`,
      purgeAtMs: START_MS + 60_000,
    });
    expect(deleteAt.getTime()).toBeGreaterThan(beforeMs + 60_000);
    expect(deleteAt.getTime()).toBeLessThanOrEqual(Date.now() + 121_000);
    expect(await documents.indexes()).toContainEqual(
      expect.objectContaining({ key: { deleteAt: 1 }, expireAfterSeconds: 0 }),
    );
  });

  it('warns of an index that keeps it from making its own, and limits all the same', async () => {
    const open = nodesOn(server().url);
    const { documents } = await open();
    await documents.dropIndexes();
    await documents.createIndex({ deleteAt: 1 });
    const warn = jest.fn();

    expect(await (await open({}, { warn })).run('consume', A)).toEqual([4]);
    expect(warn.mock.calls).toEqual([[expect.stringContaining('expireAfterSeconds: 0')]]);
  });

  it('only warns when a server refuses the index as Cosmos DB does', async () => {
    const { store, close } = await connect('mongodb', server().url);
    closers.push(() => store.close!(), close);
    jest
      .spyOn((store as any).collection, 'createIndex')
      .mockRejectedValue(Object.assign(new Error('no'), { code: 2 }));
    const warn = jest.fn();

    await store.open!({ clock: undefined, timeoutMs: 30_000, warn });
    expect(warn.mock.calls).toEqual([[expect.stringContaining('expireAfterSeconds: 0')]]);
  });

  it('does not bring back a budget that was deleted', async () => {
    const { run, documents } = await nodesOn(server().url)();
    await run('consume', { ...A, cost: 3 });
    await documents.deleteMany({});
    expect(await run('consume', A)).toEqual([4]);
  });

  it.each([{ w: 0, journal: false }, { useBigInt64: true }])(
    'is exact on clients with %j',
    async (options) => {
      const open = nodesOn(server().url.replace('?journal=true', ''));
      const nodes = [await open(options), await open(options)];
      for (const left of [4, 3, 2, 1]) expect(await nodes[left % 2].run('consume', A)).toEqual([left]);
    },
  );

  it.each(['[3,1]', 7, { $ne: 1 }, undefined])(
    'fails only the budget whose state is %j, until a reset',
    async (state) => {
      const { run, documents } = await nodesOn(server().url)();
      await documents.insertOne({ _id: budgetDigest(A), state }, { ignoreUndefined: true });

      const [a, b] = await Promise.allSettled([run('consume', A), run('consume', B)]);

      expect([a, b]).toMatchObject([{ reason: { name: 'UnreadableBudgetError' } }, { value: [4] }]);
      await run('reset', A);
      expect(await run('consume', A)).toEqual([4]);
    },
  );

  it('skips only the budgets of a node that stalls, and that node charges once when its hold has lapsed', async () => {
    const open = nodesOn(server().url);
    const [stalling, other] = [await open({}, { timeoutMs: 4000 }), await open({}, { timeoutMs: 400 })];
    let meanwhile;
    beforeHeldWrite(stalling.store, async () => {
      meanwhile = await Promise.allSettled([
        other.run('consume', A),
        other.run('consume', chargeOf({ client: 'c' })),
      ]);
      await eventually(() => other.run('consume', A));
    });

    expect(await stalling.run('consume', A, B)).toEqual([3, 4]);
    expect(meanwhile).toMatchObject([{ reason: { reason: 'locked' } }, { value: [4] }]);
    expect(await other.run('peek', A, B)).toEqual([3, 4]);
  });

  it.each([1, 2])(
    'writes nothing of %i checks that reach the server late, and decides them again',
    async (count) => {
      const { run, sent } = await nodesOn(server().url)({}, { timeoutMs: 400 });
      await run('consume', A);
      sent.length = 0;

      const checks = Promise.all([A, B].slice(0, count).map((charge) => run('consume', charge)));
      server().freeze();
      await sleep(300).finally(server().thaw);

      expect(await checks).toEqual([[3], [4]].slice(0, count));
      expect(sent.slice(0, 3).map(({ commandName }) => commandName)).toEqual(['update', 'find', 'update']);
    },
  );

  describe.each([0, 1])('when budget %i of two loses its hold', (index) => {
    const lost = [A, B].map(budgetDigest).sort()[index];

    it.each([
      ['consume', [2, 2]],
      ['spend', [2, 2]],
      ['refund', [4, 4]],
    ] as const)('applies a %s once to both', async (kind, remaining) => {
      const { store, run, documents } = await nodesOn(server().url)();
      const charges = [A, B].map((charge) => ({ ...charge, strategy: 'fixedWindow' as const }));
      await run('consume', ...charges.map((charge) => ({ ...charge, cost: 2 })));
      beforeHeldWrite(store, () =>
        documents.updateOne({ _id: lost }, { $unset: { holder: 1, heldUntilMs: 1 } }),
      );

      await run(kind, ...charges.map((charge) => ({ ...charge, lapsesAtMs: START_MS + 60_000 })));
      expect(await run('peek', ...charges)).toEqual(remaining);
    });
  });

  it('takes back a write that a crash cut short, once the server is back', async () => {
    const { store, run } = await nodesOn(server().url)();
    const { collection } = store as any;
    const command = commandOf('consume', [A, B]);
    const bulkWrite = collection.bulkWrite.bind(collection);
    const spy = jest.spyOn(collection, 'bulkWrite').mockImplementation(async (updates: any, options) => {
      if (!updates[0].updateOne.filter.holder) return bulkWrite(updates, options);
      spy.mockRestore();
      await bulkWrite(updates.slice(0, 1), options);
      command.abandoned = true;
      await server().restart();
      throw new Error('connection closed');
    });

    await expect(store.execute(command)).rejects.toMatchObject({ reason: 'abandoned' });
    expect(await run('peek', A, B)).toEqual([5, 5]);
  }, 90_000);
});

describeWith(mongos, 'a sharded cluster', (server) => {
  it.each([
    ['two checks', [[A], [B]]],
    ['a check of two limits', [[A, B]]],
  ])('decides %s again if the write reaches the router late', async (_, commands) => {
    const { store, run } = await nodesOn(server().url)({}, { timeoutMs: 1000 });
    await run('consume', A, B);
    const { collection } = store as any;
    const bulkWrite = collection.bulkWrite.bind(collection);
    const spy = jest.spyOn(collection, 'bulkWrite').mockImplementation(async (updates, options: any) => {
      if (options.let) await (spy.mockRestore(), sleep(1100));
      return bulkWrite(updates, options);
    });

    expect((await Promise.all(commands.map((charges) => run('consume', ...charges)))).flat()).toEqual([3, 3]);
  });
});

describeWith(mongodbReplicaSet, 'a replica set', (server) => {
  const primaryPort = async () =>
    Number((await adminCommand(server().port, { hello: 1 })).primary.split(':')[1]);

  it('asks only the primary, whatever the client prefers', async () => {
    const { store, run, sent } = await nodesOn(server().url)({ readPreference: 'secondary' });
    await run('peek', A);
    await run('consume', A, B);
    await store.records!.list('overrides');
    expect([...new Set(sent.map(({ address }) => address))]).toEqual([`127.0.0.1:${await primaryPort()}`]);
  });

  it.each([[[A]], [[A, B]]])('charges once when the driver sends a write again', async (charges) => {
    const { run, sent } = await nodesOn(server().url)();
    await run('consume', ...charges);
    // The write is applied, and then reported as cut short by an election.
    await adminCommand(await primaryPort(), {
      configureFailPoint: 'failCommand',
      mode: { times: 1 },
      data: {
        failCommands: ['update'],
        writeConcernError: { code: 11602, errmsg: 'interrupted' },
        errorLabels: ['RetryableWriteError'],
      },
    });
    sent.length = 0;

    expect(await run('consume', ...charges)).toEqual(charges.map(() => 3));
    expect(sent[1].command.txnNumber).toEqual(sent[0].command.txnNumber);
    expect(await run('peek', ...charges)).toEqual(charges.map(() => 3));
  });

  it("keeps a charge made during a transaction of the app's that is aborted", async () => {
    const { run, db } = await nodesOn(server().url)();
    const session = db.client.startSession();
    session.startTransaction();
    await db.collection('orders').insertOne({}, { session });
    await run('consume', A, B);
    await session.abortTransaction();
    await session.endSession();

    expect([await db.collection('orders').countDocuments(), await run('peek', A, B)]).toEqual([0, [4, 4]]);
  });

  it('gives out no unit twice while the primary steps down', async () => {
    const open = nodesOn(server().url);
    const nodes = [await open(), await open()];
    const charges = [A, B].map((charge) => ({ ...charge, limit: 300 }));
    const firstPrimary = await primaryPort();
    const seen: number[] = [];
    let failures = 0;
    let steppedDown: Promise<unknown> | undefined;
    const untilRefused = async (lane: number) => {
      for (;;) {
        const command = commandOf('consume', charges.slice(0, 1 + (lane % 2)));
        const result = await nodes[lane % 2].store.execute(command).catch(() => void failures++);
        if (result?.outcomes[0].fits === false) return;
        if (result && seen.push(result.outcomes[0].remaining) === 100)
          steppedDown = adminCommand(firstPrimary, { replSetStepDown: 60 });
      }
    };

    await Promise.all([0, 1, 2, 3].map(untilRefused)).finally(() => steppedDown);

    expect(await eventually(primaryPort)).not.toBe(firstPrimary);
    expect(new Set(seen).size).toBe(seen.length);
    expect(seen.length).toBeGreaterThanOrEqual(300 - failures);
  });
});
