import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { get, test } from './harness.js';
import type { Ready } from './throttler-node.js';

test('throttler: two processes share the counts of a guard subclass with named throttlers', async () => {
  const tableName = `throttler_${randomBytes(6).toString('hex')}`;
  const nodes = [0, 1].map(() => fork('dist/throttler-node.js', [tableName], { execArgv: [] }));
  const exits = nodes.map((node) => once(node, 'exit'));
  try {
    const starts = nodes.map((node, i) => Promise.race([once(node, 'message'), exits[i]]));
    const urls = (await Promise.all(starts)).map(([ready]) => (ready as Ready).url);
    const send = (index: number, path: string, user: string) =>
      get(`${urls[index % 2]}/${path}`, { 'x-user': user });
    const admitted = async (path: string, user: string) => {
      const responses = await Promise.all(Array.from({ length: 20 }, (_, i) => send(i, path, user)));
      assert.deepEqual([...new Set(responses.map(({ status }) => status))].sort(), [200, 429]);
      return responses.filter(({ ok }) => ok).length;
    };

    assert.equal(await admitted('both', 'ann'), 5);
    assert.equal(await admitted('login', 'ann'), 1);
    assert.equal(await admitted('daily', 'ann'), 8);
    assert.ok(Number((await send(0, 'both', 'ann')).headers.get('Retry-After-hourly')) > 3000);

    await send(0, 'both', 'bob');
    const { headers } = await send(1, 'both', 'bob');
    assert.equal(headers.get('X-RateLimit-Remaining-hourly'), '3');
    assert.equal(headers.get('X-RateLimit-Remaining-daily'), '6');
  } finally {
    for (const node of nodes) if (node.connected) node.disconnect();
  }
  // Each process ends by itself, so the storage leaves nothing running.
  assert.deepEqual(
    (await Promise.all(exits)).map(([code]) => code),
    [0, 0],
  );
});
