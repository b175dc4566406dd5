import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { DaemonSpec } from './daemon.js';

export interface ServerOptions {
  /** Makes Redis and Valkey log every write, so that their data outlives `kill()`. */
  appendOnly?: boolean;
}

/** A server that is ready to be started. */
export interface Plan {
  url: string;
  ports: number[];
  /** Started in this order. */
  daemons: DaemonSpec[];
  /** Runs once, after the first start. */
  setUp?(): Promise<unknown>;
  /** Rejects until the daemons work together. */
  ping?(): Promise<unknown>;
}

/** How to make one kind of throwaway server. */
export interface Recipe {
  isInstalled(): boolean;
  prepare(directory: string, options: ServerOptions): Promise<Plan>;
}

export interface NamedRecipe extends Recipe {
  /** In camelCase. `redisSentinel` takes a server from TEST_REDIS_SENTINEL_URL, where a suite accepts one. */
  name: string;
}

export const HOST = '127.0.0.1';

export const run = promisify(execFile);
