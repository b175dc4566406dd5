import { ThrottlerStorageRedisService } from '@nest-lab/throttler-storage-redis';
import { Controller, Get, type INestApplication, UseGuards } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { ThrottlerGuard, ThrottlerModule, type ThrottlerStorage } from '@nestjs/throttler';
import { RateLimitThrottlerStorage } from 'nestjs-rate-limits/throttler';
import { statusesOf } from '../support/app.js';
import { connectTo, describeEveryStore, inTime, TIMEOUT_MS } from './rig.js';

@Controller()
@UseGuards(ThrottlerGuard)
class Routes {
  @Get() get() {}
}

/** Serves a throttler app that allows three requests an hour, while `use` runs. */
async function withApp(storage: ThrottlerStorage, use: (send: () => Promise<Response>) => Promise<void>) {
  const imports = [ThrottlerModule.forRoot({ throttlers: [{ ttl: 3_600_000, limit: 3 }], storage })];
  const module = await Test.createTestingModule({ imports, controllers: [Routes] }).compile();
  const app: INestApplication = module.createNestApplication({ logger: false, forceCloseConnections: true });
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  await use(() => fetch(url)).finally(() => app.close());
}

describeEveryStore(({ target, server, place }) => {
  const ourStorage = async () =>
    new RateLimitThrottlerStorage({ storage: (await connectTo(place())).store, storeTimeoutMs: TIMEOUT_MS });

  it('a throttler app answers in time from its last count while the store is frozen', async () => {
    await withApp(await ourStorage(), async (send) => {
      expect(await statusesOf(2, send)).toEqual([200, 200]);
      server().freeze();
      expect(await statusesOf(2, () => inTime(send()))).toEqual([200, 429]);
      server().thaw();
    });
  });

  if (target !== 'ioredis') return;

  it('answers from its first request on, while @nest-lab/throttler-storage-redis waits for Redis', async () => {
    const ours = await ourStorage();
    const theirs = new ThrottlerStorageRedisService((await connectTo(place())).client);
    await withApp(theirs, (sendTheirs) =>
      withApp(ours, async (sendOurs) => {
        server().freeze();
        const answered = jest.fn();
        const waiting = sendTheirs().then(answered);
        expect(await statusesOf(4, () => inTime(sendOurs()))).toEqual([200, 200, 200, 429]);
        expect(answered).not.toHaveBeenCalled();
        server().thaw();
        await waiting;
        expect(answered.mock.calls[0][0].status).toBe(200);
      }),
    );
  });
});
