import { SLOTS, TopClients } from '../../src/observability/dashboard/figures/top-clients.js';

function setUp() {
  const table = new TopClients(100, () => undefined);
  const see = (client: string, times = 1) => {
    while (times-- > 0) table.count(client);
  };
  return { table, see };
}

it('stays within its capacity under a flood, and keeps heavy clients from before and during it', () => {
  const { table, see } = setUp();
  see('early', 3000);
  let largest = 0;
  for (let i = 0; i < 50_000; i++) {
    see(`one-off-${i}`);
    if (i >= 25_000 && i % 20 === 0) see('late');
    if (i % 7 === 0) largest = Math.max(largest, table.all().length);
  }
  expect(largest).toBe(100);
  expect(table.get('early')?.count).toBe(3000);
  expect(table.get('late')?.count).toBeGreaterThan(1200);
  expect(table.get('late')?.count).toBeLessThanOrEqual(1250);
});

it('lets a steady newcomer into a table full of clients that have gone quiet', () => {
  const { table, see } = setUp();
  for (let i = 0; i < 60; i++) see(`old-${i}`, 20);
  for (let i = 0; i < 5000; i++) see(i % 10 === 0 ? 'steady' : `one-off-${i}`);
  expect(table.get('steady')?.count).toBeGreaterThan(400);
});

it('drops counts slot by slot', () => {
  const { table, see } = setUp();
  see('a', 5);
  table.age(1);
  see('a', 2);
  const counts = Array.from({ length: SLOTS }, () => (table.age(1), table.get('a')?.count));
  expect(counts).toEqual([7, 7, 7, 7, 2, undefined]);
});
