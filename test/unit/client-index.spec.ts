import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { ClientIndex } from '../../src/stores/memory/client-index.js';
import { hashOf } from '../../src/stores/memory/hashing.js';

const SCOPE_ID = 7;
const keyOf = (client: string, scopeId = SCOPE_ID) => [client, scopeId, hashOf(client, scopeId)] as const;

it('finds each client where a plain list has it, through growth, removals and shrinking', () => {
  const step = fc.record({ client: fc.nat(150).map(String), shrinks: fc.boolean() });

  const property = fc.property(fc.array(step, { maxLength: 400, size: 'max' }), (steps) => {
    const index = new ClientIndex();
    const list: string[] = [];
    const toggle = (client: string, shrinks: boolean) => {
      const slot = index.find(...keyOf(client));
      expect(slot).toBe(list.indexOf(client));
      if (slot < 0) return expect(index.add(...keyOf(client))).toBe(list.push(client) - 1);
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
  for (let i = 0; !seen.has(hashOf((client = `client ${i * 7919}`), SCOPE_ID)); i++)
    seen.set(hashOf(client, SCOPE_ID), client);
  const twin = seen.get(hashOf(client, SCOPE_ID))!;
  const index = new ClientIndex();

  index.add(...keyOf(twin));
  expect(index.find(...keyOf(client))).toBe(-1);
  index.add(...keyOf(client));
  expect([twin, client].map((each) => index.find(...keyOf(each)))).toEqual([0, 1]);
});

it('tells apart two scopes that give a client the same hash', () => {
  const [first, second] = [keyOf('a'), keyOf('a', SCOPE_ID + 2 ** 32)];
  const index = new ClientIndex();

  expect(second[2]).toBe(first[2]);
  index.add(...first);
  expect(index.find(...second)).toBe(-1);
  index.add(...second);
  index.remove(0);
  expect([index.find(...first), index.find(...second)]).toEqual([-1, 0]);
});

it('does not keep alive the text that a key was cut from', () => {
  const script = `
    const index = new (require(process.argv[1]).ClientIndex)();
    const heap = () => (gc(), process.memoryUsage().heapUsed);
    const before = heap();
    for (let i = 0; i < 500; i++) index.add((i + '@mail.example.com').padEnd(90_000).trim(), 7, i + 1);
    process.stdout.write(String((heap() - before) / index.size));`;
  const register = require.resolve('../support/register.js');
  const source = require.resolve('../../src/stores/memory/client-index.ts');

  const bytesPerKey = execFileSync(process.execPath, ['--expose-gc', '-r', register, '-e', script, source]);

  expect(Number(bytesPerKey)).toBeLessThan(5000);
});
