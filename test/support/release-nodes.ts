import { NestFactory } from '@nestjs/core';
import type { RateLimitModuleOptions, RateLimitService } from 'nestjs-rate-limits';
import { freshPlace, type Place } from './engines.js';
import { describeNeeding } from './left-out.js';
import { buildRelease, hasRelease, RELEASE_FOLDER, RELEASE_HISTORY, releasedFile } from './release.js';
import { describeWith } from './servers/index.js';
import { createRedisClient, openDataSource } from './stores.js';

const LOADERS = {
  released: (entryPoint: string) => import(releasedFile(entryPoint, '0.1.0')),
  withCalendar: (entryPoint: string) => import(releasedFile(entryPoint, '0.2.0')),
  current: (entryPoint: string) => import(`nestjs-rate-limits${entryPoint.slice(1)}`),
};

type Version = keyof typeof LOADERS;

const closers: (() => Promise<unknown>)[] = [];
const complaints: unknown[] = [];
const complain = (message: unknown) => void complaints.push(message);

afterEach(async () => {
  for (const close of closers.splice(0).reverse()) await close();
  expect(complaints.splice(0)).toEqual([]);
});

async function storeOf(version: Version, { target, url, store }: Place) {
  if (target === 'ioredis') {
    const { client, close } = createRedisClient(target, url);
    closers.push(close);
    await client.connect();
    return new (await LOADERS[version]('./redis')).RedisStore(client, store);
  }
  const dataSource = await openDataSource('postgres', url);
  closers.push(() => dataSource.destroy());
  return new (await LOADERS[version]('./typeorm')).TypeOrmStore(dataSource, store);
}

/** An app of either version, on its own connection or else in memory. A warning from it fails the test. */
export async function startNode(
  version: Version,
  place: Place | undefined,
  options: RateLimitModuleOptions,
): Promise<RateLimitService> {
  const { RateLimitModule, RateLimitService } = await LOADERS[version]('.');
  const storage = place && (await storeOf(version, place));
  const app = await NestFactory.createApplicationContext(
    RateLimitModule.forRoot({ storage, storeTimeoutMs: 30_000, logRefusals: false, ...options }),
    { abortOnError: false, logger: { log() {}, warn: complain, error: complain } },
  );
  closers.push(() => app.close());
  return app.get(RateLimitService);
}

/** A released node whose purge runs every few milliseconds, where it would wait ten seconds. */
export function startPurgingRelease(
  place: Place,
  options: RateLimitModuleOptions,
): Promise<RateLimitService> {
  const { setTimeout } = globalThis;
  const hurried = (callback: () => void, ms?: number, ...rest: []) =>
    setTimeout(callback, ms === 10_000 && new Error().stack!.includes(RELEASE_FOLDER) ? 10 : ms, ...rest);
  const spy = jest.spyOn(globalThis, 'setTimeout').mockImplementation(hurried as never);
  closers.push(async () => spy.mockRestore());
  return startNode('released', place, options);
}

/** A describe block for PostgreSQL and one for Redis, in which `startNode` can start the release. */
export function describeBesideRelease(body: (newPlace: () => Place, target: Place['target']) => void): void {
  describeNeeding(RELEASE_HISTORY, hasRelease, 'beside the release', () => {
    beforeAll(() => {
      buildRelease();
      buildRelease('0.2.0');
    }, 180_000);
    for (const [name, target] of [
      ['postgres', 'postgres'],
      ['redis', 'ioredis'],
    ] as const) {
      describeWith(name, `on ${name}`, (server) => body(() => freshPlace({ target }, server().url), target));
    }
  });
}
