import fc from 'fast-check';
import { emptyState } from '../../src/core/state.js';
import { Rows } from '../../src/stores/memory/rows.js';

const SCOPE_ID = 7;

it('finds what a Map has, through growth, removals and copies, however the hashes crowd', () => {
  const step = fc.record({ id: fc.nat(150), copies: fc.nat(20) });
  // All in the first row, all in the last so that searches wrap round, in a few heaps, and spread out.
  const hashes = [(id) => id + 1, (id) => -1 - id, (id) => 1 + (id % 3) * 500_000, (id) => 1 + id * 6949];

  const property = fc.property(
    fc.array(step, { maxLength: 400, size: 'max' }),
    fc.constantFrom(...hashes),
    (steps, hashOf) => {
      let rows = new Rows();
      const held = new Map<number, object>();
      const toggle = (id: number) => {
        const key = [`client ${id}`, SCOPE_ID, hashOf(id)] as const;
        let slot = rows.find(...key);
        expect(slot >= 0).toBe(held.has(id));
        if (slot >= 0) {
          const state = emptyState();
          rows.read(slot, state);
          expect([state, rows.markAt(slot)]).toEqual([held.get(id), -id - 1]);
          held.delete(id);
          return rows.remove(slot);
        }
        if (rows.isFull) rows = rows.copy();
        const state = {
          spent: id,
          untilMs: 2 ** 50 + id,
          blockedUntilMs: 2,
          credit: 3,
          log: id % 2 ? [id, 0] : undefined,
        };
        rows.write((slot = rows.add(...key)), state);
        rows.setMark(slot, -id - 1);
        held.set(id, state);
      };

      for (const { id, copies } of steps) {
        toggle(id);
        if (copies === 0) rows = rows.copy();
      }
      expect(rows.size).toBe(held.size);
      for (const id of [...held.keys()]) toggle(id);
      expect(rows.size).toBe(0);
    },
  );

  fc.assert(property, { seed: 7, numRuns: 50 });
});

it.each([
  ['clients', ['b', SCOPE_ID]],
  ['scopes', ['a', SCOPE_ID + 2 ** 32]],
] as const)('tells apart two %s with the same hash', (_, [client, scopeId]) => {
  const rows = new Rows();
  const first = rows.add('a', SCOPE_ID, 1);

  expect(rows.find(client, scopeId, 1)).toBe(-1);
  rows.add(client, scopeId, 1);
  rows.remove(first);
  expect([rows.find('a', SCOPE_ID, 1), rows.find(client, scopeId, 1)]).toEqual([-1, first]);
});
