import { Controller, Get } from '@nestjs/common';
import { RateLimit, type RateLimitModuleOptions, type RateLimitService } from 'nestjs-rate-limits';
import type { DataSource } from 'typeorm';
import { startApp } from '../support/app.js';
import { describeClient, freshPlace, type Place } from '../support/engines.js';
import { eventually } from '../support/eventually.js';
import { describeWith, type TestServer } from '../support/servers/index.js';
import { mongodb } from '../support/servers/mongodb.js';
import { connect, type Connection, isRedis, isTypeOrm, type Target } from '../support/stores.js';

/** Long enough that a healthy store on a busy machine makes it. */
export const TIMEOUT_MS = 2000;
/** What a busy machine may add to a wait. Left to themselves, the drivers wait for half a minute or more. */
const SLACK_MS = 4000;
const POOL_SIZE = 4;

/** The module's own limit. On the manual clock nothing of it comes back. */
export const BUDGET = { strategy: 'slidingWindow', maxRequests: 10, windowSeconds: 3600 } as const;

@Controller()
class Routes {
  @Get('local') @RateLimit('local') local() {}
  @Get('allow') @RateLimit('allow') allow() {}
  @Get('deny') @RateLimit('deny') deny() {}
  @Get('local-and-allow') @RateLimit(['local', 'allow']) localAndAllow() {}
  @Get('local-and-deny') @RateLimit(['local', 'deny']) localAndDeny() {}
}

const connections: Connection[] = [];

// After the hook of app.ts, so that apps close before their connections.
afterEach(async () => {
  for (const { close } of connections.splice(0)) await close();
});

export interface Rig {
  target: Target;
  server(): TestServer;
  /** A table or key prefix that nobody has used. */
  place(): Place;
}

/** The clients that are tried on each server that may be harmed. */
const CLIENTS = {
  redis: ['ioredis', 'redis'],
  postgres: ['postgres', 'pg', 'postgresJs', 'prismaPostgres'],
  mariadb: ['mariadb', 'mysql2'],
  mongodb: ['mongodb'],
} as const;

type HarmedServer = keyof typeof CLIENTS;

/** A describe block for TypeORM on PostgreSQL and MariaDB, and for Redis through each client. */
export function describeStores(
  body: (rig: Rig) => void,
  servers: HarmedServer[] = ['redis', 'postgres', 'mariadb'],
  accepts = (target: Target): boolean => isRedis(target) || isTypeOrm(target),
): void {
  for (const name of servers) {
    describeWith(name === 'mongodb' ? mongodb : name, name, (server) => {
      afterEach(() => server().thaw());
      for (const target of [...CLIENTS[name]].filter(accepts)) {
        const place = () => freshPlace({ target }, server().url);
        describeClient(target, `${target} driver`, () => body({ target, server, place }));
      }
    });
  }
}

/** As `describeStores`, and also for MongoDB and for each driver of `SqlStore`, on one engine. */
export function describeEveryStore(body: (rig: Rig) => void): void {
  describeStores(body, Object.keys(CLIENTS) as HarmedServer[], () => true);
}

/** A describe block for each server, through the first of its clients. */
export function describeEachServer(body: (rig: Rig) => void): void {
  const firsts: Target[] = Object.values(CLIENTS).map(([first]) => first);
  describeStores(body, Object.keys(CLIENTS) as HarmedServer[], (target) => firsts.includes(target));
}

/** A connection that is closed after the test. */
export async function connectTo({ target, url, store }: Place): Promise<Connection> {
  const pool = isTypeOrm(target) ? { poolSize: POOL_SIZE } : {};
  return closeAfterTest(await connect(target, url, { store, connection: pool }));
}

export function closeAfterTest(connection: Connection): Connection {
  connections.push(connection);
  return connection;
}

/** An app with a route for each `onStoreError`, which allows two requests. */
export async function startOn(connection: Connection, options: RateLimitModuleOptions = {}) {
  const policyOf = (onStoreError) => [onStoreError, { maxRequests: 2, onStoreError }];
  const policies = Object.fromEntries(['local', 'allow', 'deny'].map(policyOf));
  const started = await startApp(
    {
      ...BUDGET,
      policies,
      storage: connection.store,
      storeTimeoutMs: TIMEOUT_MS,
      logRefusals: false,
      ...options,
    },
    { controllers: [Routes] },
  );
  const outages: string[] = [];
  started.service.events.subscribe(({ type }) => type.startsWith('store') && outages.push(type));
  return { ...started, ...connection, outages };
}

export async function inTime<T>(work: PromiseLike<T>): Promise<T> {
  const startMs = performance.now();
  const result = await work;
  expect(performance.now() - startMs).toBeLessThan(TIMEOUT_MS + SLACK_MS);
  return result;
}

/** What the store has left for a client, once it answers. */
export function remainingOf(service: RateLimitService, client: string, limits?: object): Promise<number> {
  return eventually(async () => {
    const { degraded, remaining } = await service.peek(client, limits);
    expect(degraded).toBe(false);
    return remaining;
  }, 40_000);
}

/** Borrows every connection, which never ends if one has leaked. Gives the way to return them. */
export async function takeWholePool(dataSource: DataSource): Promise<() => Promise<unknown>> {
  const runners = Array.from({ length: POOL_SIZE }, () => dataSource.createQueryRunner());
  await Promise.all(runners.map((runner) => runner.query('SELECT 1')));
  return () => Promise.all(runners.map((runner) => runner.release()));
}

export const times = <T>(length: number, make: (index: number) => T): T[] =>
  Array.from({ length }, (_, index) => make(index));
