import { PLATFORMS, statusesOf } from '../support/app.js';
import { SECRET_KEY, startShop } from '../support/dashboard.js';

const MINUTE_MS = 60_000;

describe.each(PLATFORMS)("the dashboard's figures on %s", (platform) => {
  it('lists each route with the limits that apply to it', async () => {
    const { read } = await startShop({}, { platform });
    const byIp = { policy: 'default', maxRequests: 5, windowSeconds: 60, terms: ['by IP'] };
    const byKey = { policy: 'orders', maxRequests: 2, terms: ['by key'] };
    expect(await read('routes')).toMatchObject([
      { name: 'ShopController.browse', method: 'GET', paths: ['/shop'], limits: [byIp] },
      { name: 'ShopController.order', method: 'POST', paths: ['/shop/orders'], limits: [byIp, byKey] },
      { name: 'ShopController.health', method: 'GET', paths: ['/shop/health'], limits: [] },
    ]);
  });

  it('ranks refused clients, apart from those near their limit, and shows no key', async () => {
    const { read, browse, order } = await startShop({}, { platform });
    await statusesOf(8, () => browse('203.0.113.1'));
    await statusesOf(4, () => browse('203.0.113.2'));
    await statusesOf(3, () => browse('203.0.113.3'));
    await statusesOf(3, () => order(SECRET_KEY));

    const overview = await read('overview');
    expect(overview.refused).toMatchObject([
      { client: '203.0.113.1', policy: 'default', route: 'ShopController.browse', count: 3 },
      { client: expect.stringMatching(/^key:[0-9a-f]{10}$/), policy: 'orders', count: 1 },
    ]);
    expect(overview.nearLimit).toMatchObject([{ client: '203.0.113.2', remaining: 1, limit: 5 }]);
    expect(JSON.stringify(overview)).not.toContain(SECRET_KEY);
  });
});

it('charts each minute of the last hour, and then forgets', async () => {
  const { read, service, clock } = await startShop({ policies: { trial: { maxRequests: 1, shadow: true } } });
  const after = async (minutes: number) => {
    clock.advance(minutes * MINUTE_MS);
    return read('overview');
  };
  for (let i = 0; i < 7; i++) await service.consume('a', ['default', 'trial']);
  await after(0);
  await after(2);
  await service.consume('a');

  const [standard, trial] = (await after(0)).policies;
  expect(standard.allowed).toEqual([...Array(57).fill(0), 5, 0, 1]);
  expect(standard.refused.slice(-3)).toEqual([2, 0, 0]);
  expect([trial.allowed.at(-3), trial.shadowRefused.at(-3), trial.refused.at(-3)]).toEqual([1, 4, 0]);

  expect((await after(57)).refused).toMatchObject([{ policy: 'trial', shadow: true }, { policy: 'default' }]);
  const later = await after(1);
  expect(later.policies[0].allowed).toEqual([0, 1, ...Array(58).fill(0)]);
  expect(later.refused).toEqual([]);
});

it.each([
  [{ ip: '10.0.0.4' }, 'privateAddress'],
  [{ ip: '93.184.216.34' }, 'publicAddress'],
  [{ ip: 'fd00::1' }, 'privateAddress'],
  ['undefined', 'key'],
])('hints when most traffic is from %p', async (client, kind) => {
  const { read, service } = await startShop();
  for (let i = 0; i < 40; i++) await service.consume(client);
  expect((await read('overview')).crowded).toEqual([]);
  for (let i = 0; i < 10; i++) await service.consume(`other-${i}`);
  expect((await read('overview')).crowded).toMatchObject([{ policy: 'default', kind, share: 0.8 }]);
});

it('gives no hint when no client has over half', async () => {
  const { read, service } = await startShop();
  for (let i = 0; i < 300; i++) await service.consume(i % 5 < 2 ? 'busy' : `other-${i}`);
  expect((await read('overview')).crowded).toEqual([]);
});
