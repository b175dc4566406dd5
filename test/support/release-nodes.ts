import { NestFactory } from '@nestjs/core';
import type { RateLimitModuleOptions, RateLimitService, RateLimitStore } from 'nestjs-rate-limits';
import { freshPlace, type Place } from './engines.js';
import { describeNeeding } from './left-out.js';
import {
  buildRelease,
  folderOf,
  hasRelease,
  type Release,
  RELEASE_HISTORY,
  releasedFile,
} from './release.js';
import { describeWith } from './servers/index.js';
import { mongodb } from './servers/mongodb.js';
import { connect } from './stores.js';

type Version = Release | 'current';

const load = (version: Version, entryPoint: string) =>
  import(
    version === 'current' ? `nestjs-rate-limits${entryPoint.slice(1)}` : releasedFile(entryPoint, version)
  );

const closers: (() => Promise<unknown>)[] = [];
const complaints: unknown[] = [];
const complain = (message: unknown) => void complaints.push(message);

afterEach(async () => {
  for (const close of closers.splice(0).reverse()) await close();
  expect(complaints.splice(0)).toEqual([]);
});

/** The warnings and errors that the nodes have logged so far. Any that a test leaves here fail it. */
export const takeComplaints = (): unknown[] => complaints.splice(0);

/** A store of that version, on a connection of its own. */
export async function storeOf(version: Version, { target, url, store }: Place): Promise<RateLimitStore> {
  const { client, raw, dataSource, close } = await connect(target, url);
  closers.push(close);
  if (client) return new (await load(version, './redis')).RedisStore(client, store);
  if (raw) return new (await load(version, './mongodb')).MongoStore(raw, store);
  return new (await load(version, './typeorm')).TypeOrmStore(dataSource, store);
}

/** An app of any version, on its own connection or else on `options.storage`. A warning from it fails the test. */
export async function startNode(
  version: Version,
  place: Place | undefined,
  options: RateLimitModuleOptions,
): Promise<RateLimitService> {
  const { RateLimitModule, RateLimitService } = await load(version, '.');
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
  release: Release,
  place: Place,
  options: RateLimitModuleOptions,
): Promise<RateLimitService> {
  const { setTimeout } = globalThis;
  const hurried = (callback: () => void, ms?: number, ...rest: []) =>
    setTimeout(callback, ms === 10_000 && new Error().stack!.includes(folderOf(release)) ? 10 : ms, ...rest);
  const spy = jest.spyOn(globalThis, 'setTimeout').mockImplementation(hurried as never);
  closers.push(async () => spy.mockRestore());
  return startNode(release, place, options);
}

/** Each server, with the releases that have a store for it. */
const SERVERS = [
  ['postgres', 'postgres', ['0.1.0', '0.2.0']],
  ['mariadb', 'mariadb', ['0.1.0', '0.2.0']],
  ['redis', 'ioredis', ['0.1.0', '0.2.0']],
  [mongodb, 'mongodb', ['0.2.0']],
] as const;

/** A describe block for each server and release, in which `startNode` can start that release. */
export function describeBesideReleases(
  body: (release: Release, newPlace: () => Place, target: Place['target']) => void,
): void {
  describeNeeding(RELEASE_HISTORY, hasRelease, 'beside a release', () => {
    for (const [kind, target, releases] of SERVERS) {
      describeWith(kind, `on ${target}`, (server) => {
        describe.each(releases)('%s', (release) => {
          beforeAll(() => void buildRelease(release), 180_000);
          body(release, () => freshPlace({ target }, server().url), target);
        });
      });
    }
  });
}
