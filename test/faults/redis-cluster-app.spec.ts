import { Controller, Get } from '@nestjs/common';
import { byHeader, RateLimit } from 'nestjs-rate-limits';
import { startApp } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { behindLatency } from '../support/redis-clients.js';
import { describeWith } from '../support/servers/index.js';
import { connect } from '../support/stores.js';
import { closeAfterTest, times, TIMEOUT_MS } from './rig.js';

const login = { maxRequests: 5, windowSeconds: 3600, blockSeconds: 60 };
const policies = {
  address: login,
  account: { ...login, keyFunction: byHeader('x-account') },
  api: { maxRequests: 1000, keyFunction: byHeader('x-account'), onStoreError: 'deny' },
} as const;

@Controller()
class Routes {
  @Get('login') @RateLimit(['address', 'account']) login() {}
  @Get('api') @RateLimit('api') api() {}
}

describeWith('redisCluster', 'an app on a Redis cluster', (server) => {
  afterEach(() => server().thaw());

  async function start(target, connection = {}) {
    const { store } = closeAfterTest(await connect(target, server().url, { connection }));
    const options = { policies, storage: store, clock: undefined, storeTimeoutMs: TIMEOUT_MS };
    const { http, service, logs } = await startApp(options, { controllers: [Routes] });
    const outages: string[] = [];
    service.events.subscribe(({ type }) => type === 'storeDown' && outages.push(type));
    const statusOf = async (path, account) => (await http.get(path).set('x-account', account)).status;
    return { service, logs, outages, statusOf };
  }

  it('admits 5 of 30 logins at once from 20 ms away, and bystanders notice nothing', async () => {
    const { natMap, close } = await behindLatency(server().ports, 20);
    const { statusOf, outages } = await start('ioredisCluster', { natMap });
    closeAfterTest({ close } as any);

    const logins = Promise.all(times(30, () => statusOf('/login', 'victim')));
    const bystanders = await Promise.all(times(10, (i) => statusOf('/api', `user-${i}`)));

    expect((await logins).sort()).toEqual([...times(5, () => 200), ...times(25, () => 429)]);
    expect([bystanders, outages]).toEqual([times(10, () => 200), []]);
  });

  it.each(['ioredisCluster', 'redisCluster'])(
    'loses only the budgets of a node that hangs, through %s',
    async (target) => {
      const { service, logs, outages } = await start(target);
      const check = (i) => service.consume(`${target}-${i}`, 'api');
      const degraded = async () => (await Promise.all(times(30, check))).filter((one) => one.degraded).length;
      expect(await degraded()).toBe(0);

      server().daemons[1].freeze();
      await eventually(() => {
        void degraded();
        expect(logs.join()).toContain(`${server().ports[1]} of the Redis cluster does not answer`);
      });
      const lost = await degraded();
      expect(lost).toBeGreaterThan(0);
      expect(lost).toBeLessThan(20);
      await service.flush();
      expect(await degraded()).toBe(lost);

      server().daemons[1].thaw();
      await eventually(async () => expect(await degraded()).toBe(0));
      expect(outages).toEqual([]);
    },
  );
});
