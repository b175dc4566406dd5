import { digest } from '../../src/core/digest.js';
import { eventually } from '../support/eventually.js';
import { context } from '../support/redis-commands.js';
import { describeWith } from '../support/servers/index.js';
import { connect, type Connection } from '../support/stores.js';

const NOW_MS = 1_800_000_000_000;

const record = (text: string, expiresAtMs?: number) => ({ id: digest(text), text, expiresAtMs });

describe.each([
  ['redis', 'ioredis'],
  ['redisCluster', 'redisCluster'],
] as const)('%s', (name, target) => {
  describeWith(name, `records through ${target}`, (server) => {
    let connection: Connection;
    let [nowMs, prefixes] = [0, 0];
    afterEach(() => connection.close());

    async function open(timeoutMs = 30_000) {
      const keyPrefix = `app-${prefixes++}:`;
      nowMs = NOW_MS;
      connection = await connect(target, server().url, { store: { keyPrefix } });
      await connection.store.open!({ ...context(timeoutMs), clock: () => nowMs });
      const ttlMs = () => connection.client.eval(...evalOn(`${keyPrefix}records:{figures}`));
      return { records: connection.store.records!, ttlMs };
    }
    const evalOn = (key, script = "return redis.call('PTTL', KEYS[1])") =>
      target === 'ioredis' ? [script, 1, key] : [script, { keys: [key] }];

    it('lists a collection of many pages, each record once', async () => {
      const { records } = await open();
      const texts = Array.from({ length: 1200 }, (_, i) => `"${i}\\`);
      await Promise.all(texts.map((text) => records.put('overrides', record(text))));
      await records.remove('overrides', digest(texts.pop()!));
      expect((await records.list('overrides')).sort()).toEqual(texts.sort());
      expect(await records.list('figures')).toEqual([]);
    });

    it('drops expired records at the next write, and the key with the last of them', async () => {
      const { records, ttlMs } = await open();
      await records.put('figures', record('dead process', NOW_MS + 1000));
      await records.put('figures', record('for ever'));
      expect(await ttlMs()).toBe(-1);

      nowMs += 1000;
      await records.put('figures', record('live process', nowMs + 500_000));
      expect((await records.list('figures')).sort()).toEqual(['for ever', 'live process']);
      await records.remove('figures', digest('for ever'));
      expect(await ttlMs()).toBeGreaterThan(500_000);
    });

    it('does not save a record that timed out when a frozen server wakes', async () => {
      const { records } = await open(400);
      await eventually(() => records.put('overrides', record('in time')));
      server().freeze();
      const late = records.put('overrides', record('late')).catch((error) => error);
      const dueMs = performance.now() + 800;
      await eventually(() => expect(performance.now()).toBeGreaterThan(dueMs)).finally(server().thaw);
      expect(await late).toMatchObject({ name: 'StoreUnavailableError' });
      expect(await records.list('overrides')).toEqual(['in time']);
    });
  });
});
