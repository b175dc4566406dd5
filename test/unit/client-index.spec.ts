import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { ClientIndex, hashOf } from '../../src/stores/memory/client-index.js';

it('finds each client where a plain list has it, through growth, removals and shrinking', () => {
  const step = fc.record({ client: fc.nat(150).map(String), shrinks: fc.boolean() });

  const property = fc.property(fc.array(step, { maxLength: 400, size: 'max' }), (steps) => {
    const index = new ClientIndex();
    const list: string[] = [];
    const toggle = (client: string, shrinks: boolean) => {
      const slot = index.find(client, hashOf(client));
      expect(slot).toBe(list.indexOf(client));
      if (slot < 0) return expect(index.add(client)).toBe(list.push(client) - 1);
      index.remove(slot);
      list[slot] = list.at(-1)!;
      list.pop();
      if (shrinks) index.shrink();
    };

    for (const { client, shrinks } of steps) toggle(client, shrinks);
    for (const client of [...list]) toggle(client, true);
    expect(index.size).toBe(0);
  });

  fc.assert(property, { seed: 7, numRuns: 50 });
});

it('tells apart two clients with the same hash', () => {
  const seen = new Map<number, string>();
  let client: string;
  // Among 2^32 hashes, two of about 80,000 keys agree.
  for (let i = 0; !seen.has(hashOf((client = `client ${i * 7919}`))); i++) seen.set(hashOf(client), client);
  const twin = seen.get(hashOf(client))!;
  const index = new ClientIndex();

  index.add(twin);
  expect(index.find(client, hashOf(client))).toBe(-1);
  index.add(client);
  expect([twin, client].map((each) => index.find(each, hashOf(each)))).toEqual([0, 1]);
});

it('does not keep alive the text that a key was cut from', () => {
  const script = `
    const index = new (require(process.argv[1]).ClientIndex)();
    const heap = () => (gc(), process.memoryUsage().heapUsed);
    const before = heap();
    for (let i = 0; i < 500; i++) index.add((i + '@mail.example.com').padEnd(90_000).trim());
    process.stdout.write(String((heap() - before) / index.size));`;
  const register = require.resolve('../support/register.js');
  const source = require.resolve('../../src/stores/memory/client-index.ts');

  const bytesPerKey = execFileSync(process.execPath, ['--expose-gc', '-r', register, '-e', script, source]);

  expect(Number(bytesPerKey)).toBeLessThan(5000);
});
