import { setTimeout as sleep } from 'node:timers/promises';
import type { Charge, CommandKind } from '../../src/core/store.js';
import { describeClient, freshPlace, type Place } from '../support/engines.js';
import { eventually } from '../support/eventually.js';
import { startRelay } from '../support/relay.js';
import { describeWith } from '../support/servers/index.js';
import { mongodb } from '../support/servers/mongodb.js';
import { chargeOf, commandOf, START_MS } from '../support/sql-engines.js';
import { connect, isRedis, type Target } from '../support/stores.js';

const TIMEOUT_MS = 1000;
const [A, B] = ['a', 'b'].map((scope) => chargeOf({ scope, strategy: 'fixedWindow', limit: 1000 }));

const closers: (() => Promise<unknown>)[] = [];
afterEach(async () => {
  for (const close of closers.splice(0).reverse()) await close();
});

async function open(place: Place, url = place.url, connection = {}) {
  const { store, close } = await connect(place.target, url, { store: place.store, connection });
  closers.push(close, () => store.close!());
  await store.open!({ clock: () => START_MS, timeoutMs: TIMEOUT_MS, warn() {} });
  /** Gives up after the timeout as the limiter does, and resolves to what the store says in the end. */
  const fateOf = (kind: CommandKind, charges: Charge[]) => {
    const command = commandOf(kind, charges);
    const timer = setTimeout(() => (command.abandoned = true), TIMEOUT_MS);
    return store
      .execute(command)
      .then(
        () => 'applied',
        ({ reason }) => (reason ? 'not applied' : 'unknown'),
      )
      .finally(() => clearTimeout(timer));
  };
  const used = async () => (await store.execute(commandOf('peek', [A, B]))).outcomes.map(({ used }) => used!);
  return { store, fateOf, used: () => eventually(used) };
}

const SERVERS = [
  ['postgres', ['postgres', 'pg', 'postgresJs', 'prismaPostgres']],
  ['mariadb', ['mariadb', 'mysql2', 'prismaMariadb']],
  ['redis', ['ioredis', 'redis']],
  ['redisCluster', ['ioredisCluster', 'redisCluster']],
  [mongodb, ['mongodb']],
] as const;

for (const [kind, targets] of SERVERS) {
  describeWith(kind, 'what a store says of a command', (server) => {
    for (const target of targets as readonly Target[]) {
      describeClient(target, `through ${target}`, () => {
        const place = () => freshPlace({ target }, server().url);

        it('is "not applied" while the server is gone', async () => {
          const { fateOf, used } = await open(place());
          expect(await fateOf('consume', [A, B])).toBe('applied');
          await server().kill();
          await sleep(300); // The client has yet to read that its connections have closed.

          const fates = [fateOf('consume', [A])];
          await sleep(50);
          fates.push(fateOf('spend', [A, B]), fateOf('refund', [{ ...B, lapsesAtMs: START_MS + 60_000 }]));
          await sleep(TIMEOUT_MS + 100);
          await server().restart();

          expect(await Promise.all(fates)).toEqual(fates.map(() => 'not applied'));
          expect(await used()).toEqual([1, 1]);
        }, 90_000);

        if (kind === 'redisCluster') return;

        it.each([
          ['one budget', [A]],
          ['two budgets', [A, B]],
        ])(
          'is true of %s, at whichever step the connection breaks',
          async (_, charges) => {
            const where = place();
            const relay = await startRelay(where.url);
            closers.push(relay.close);
            const [node, other] = [await open(where, relay.url), await open(where)];
            const fates = new Set<string>();

            for (const losesRequest of [true, false]) {
              for (let step = 1, wasCut = true; wasCut; step++) {
                await eventually(async () => expect(await node.fateOf('consume', charges)).toBe('applied'));
                // The node's guess is now wrong, so the command takes several steps.
                await eventually(async () => expect(await other.fateOf('consume', charges)).toBe('applied'));
                const before = await other.used();
                let requests = 0;
                let cutting: Promise<unknown> | undefined;
                relay.onRequest = () => {
                  if (++requests !== step) return;
                  Object.assign(relay, { losesRequests: losesRequest, losesReplies: true });
                  cutting = sleep(50).then(() => {
                    relay.cut();
                    Object.assign(relay, { losesRequests: false, losesReplies: false });
                  });
                };
                const fate = await node.fateOf('consume', charges);
                relay.onRequest = undefined;
                await cutting;
                wasCut = cutting !== undefined;

                const added = (await other.used()).map((used, index) => used - before[index]);
                const possible = { applied: [1], 'not applied': [0], unknown: [0, 1] }[fate];
                expect(possible).toContain(added[0]);
                expect(added[1]).toBe(charges.length === 2 ? added[0] : 0);
                fates.add(fate);
              }
            }
            // A receipt on Redis, and a holder's name on MongoDB, tell what became of a write that got no reply.
            if (isRedis(target) || (target === 'mongodb' && charges.length > 1))
              expect(fates).not.toContain('unknown');
          },
          90_000,
        );
      });
    }
  });
}
