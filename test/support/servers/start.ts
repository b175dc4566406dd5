import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { eventually } from '../eventually.js';
import { afterExit, Daemon } from './daemon.js';
import { mariadb, mysql } from './mysql.js';
import { h2, pgbouncer, postgres } from './postgres.js';
import type { NamedRecipe, Plan, Recipe, ServerOptions } from './recipe.js';
import { redis, redisCluster, valkey } from './redis.js';

export type ServerName =
  | 'postgres'
  | 'pgbouncer'
  | 'mariadb'
  | 'mysql'
  | 'h2'
  | 'redis'
  | 'valkey'
  | 'redisCluster'
  | 'mssql'
  | 'oracle';

/** One of the common servers, or a recipe that its tests bring along. */
export type ServerKind = ServerName | NamedRecipe;

/** What can be done to a whole server, or to one of its daemons. */
export interface Harmable {
  /** Suspends it: connections stay open, and nothing answers. */
  freeze(): void;
  thaw(): void;
  /** Ends it as a crash would. */
  kill(): Promise<void>;
  /** Kills it if it is running, then starts it on the same port and data. */
  restart(): Promise<void>;
}

export interface TestServer extends Harmable {
  readonly url: string;
  readonly port: number;
  /** One for each node of a cluster. */
  readonly ports: readonly number[];
  /** In the order of the recipe's plan. */
  readonly daemons: readonly Harmable[];
  /** Ends it and deletes its data. */
  stop(): Promise<void>;
}

const RECIPES: Partial<Record<ServerName, Recipe>> = {
  postgres,
  pgbouncer,
  mariadb,
  mysql,
  h2,
  redis,
  valkey,
  redisCluster,
};

const recipeOf = (kind: ServerKind) => (typeof kind === 'string' ? RECIPES[kind] : kind);

export const nameOf = (kind: ServerKind): string => (typeof kind === 'string' ? kind : kind.name);

/** SQL Server and Oracle are only ever reached by URL. */
export const isUrlOnly = (kind: ServerKind): boolean => !recipeOf(kind);

export const isInstalled = (kind: ServerKind): boolean => recipeOf(kind)?.isInstalled() ?? false;

/** The server named by TEST_POSTGRES_URL, TEST_REDIS_CLUSTER_URL and so on. It cannot be harmed. */
export function serverFromEnvironment(kind: ServerKind): TestServer | undefined {
  const variable = `TEST_${nameOf(kind).replace(/[A-Z]/g, '_$&').toUpperCase()}_URL`;
  const url = process.env[variable];
  if (!url) return undefined;
  const port = Number(new URL(url).port);
  const refuse = (): never => {
    throw new Error(`Only a throwaway server can be frozen or killed, and this one is from ${variable}.`);
  };
  return {
    url,
    port,
    ports: [port],
    daemons: [],
    freeze: refuse,
    thaw: refuse,
    kill: refuse,
    restart: refuse,
    async stop() {},
  };
}

/** Starts a throwaway server on loopback, with the engine's default durability. It never outlives this process. */
export async function startServer(kind: ServerKind, options: ServerOptions = {}): Promise<TestServer> {
  const name = nameOf(kind);
  const recipe = recipeOf(kind);
  if (!recipe?.isInstalled()) throw new Error(`Cannot start ${name}: it is not installed.`);

  const directory = mkdtempSync(join(tmpdir(), `rate-limits-${name}-`));
  const sweeper = afterExit('sleep 1; rm -rf "$1"', directory);
  let plan: Plan;
  let daemons: Daemon[] = [];

  const launch = async (setUp?: Plan['setUp']) => {
    for (const daemon of daemons) await daemon.start();
    await setUp?.();
    if (plan.ping) await eventually(plan.ping);
  };
  const kill = async () => {
    await Promise.all(daemons.map((daemon) => daemon.kill()));
  };
  const stop = async () => {
    await Promise.all(daemons.map((daemon) => daemon.stop()));
    rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
    sweeper.kill();
  };

  try {
    plan = await recipe.prepare(directory, options);
    daemons = plan.daemons.map((spec) => new Daemon(spec));
    await launch(plan.setUp);
  } catch (error) {
    await stop();
    throw error;
  }
  return {
    url: plan.url,
    port: plan.ports[0],
    ports: plan.ports,
    daemons,
    freeze: () => daemons.forEach((daemon) => daemon.freeze()),
    thaw: () => daemons.forEach((daemon) => daemon.thaw()),
    kill,
    restart: () => kill().then(() => launch()),
    stop,
  };
}
