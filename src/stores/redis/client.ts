import { describeError, invalid } from '../../core/errors.js';
import { SCRIPT, SCRIPT_SHA } from './lua/script.js';

/** What the store needs of a `Redis` or `Cluster` from `ioredis`. */
export interface IoRedisClient {
  readonly isCluster: boolean;
  eval(script: string, keyCount: number, ...keysAndArguments: string[]): Promise<unknown>;
  evalsha(sha: string, keyCount: number, ...keysAndArguments: string[]): Promise<unknown>;
}

/** What the store needs of a client or cluster from `redis`, version 4 or later. */
export interface NodeRedisClient {
  eval(script: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
  evalSha(sha: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
}

/** A client from `ioredis` or `redis`. Connecting and closing it are up to the app. */
export type RedisClient = IoRedisClient | NodeRedisClient;

/** Either library's client, reduced to running the script. */
export interface ScriptClient {
  readonly isCluster: boolean;
  run(keys: string[], argument: string): Promise<unknown>;
}

interface Version4Cluster {
  sendCommand(firstKey: string, isReadonly: boolean, command: string[]): Promise<unknown>;
}

type Evaluate = (
  verb: 'EVAL' | 'EVALSHA',
  script: string,
  keys: string[],
  argument: string,
) => Promise<unknown>;

/** Adapts a client, or throws a `RateLimitConfigError` for anything that is not one. */
export function scriptClient(client: RedisClient): ScriptClient {
  const evaluate = evaluatorOf(Object(client) as RedisClient);
  if (!evaluate) throw notAClient(client);
  return {
    isCluster: 'evalsha' in client ? client.isCluster : 'getSlotMaster' in client,
    // A restart, a failover and SCRIPT FLUSH all empty the script cache. EVAL runs the script and refills it.
    run: (keys, argument) =>
      evaluate('EVALSHA', SCRIPT_SHA, keys, argument).catch((error: unknown) => {
        if (describeError(error).startsWith('NOSCRIPT')) return evaluate('EVAL', SCRIPT, keys, argument);
        throw error;
      }),
  };
}

function evaluatorOf(client: RedisClient): Evaluate | undefined {
  if ('evalsha' in client) {
    return (verb, script, keys, argument) =>
      client[verb === 'EVAL' ? 'eval' : 'evalsha'](script, keys.length, ...keys, argument);
  }
  if (!('evalSha' in client)) return undefined;
  if ('getSlotMaster' in client && !('withCommandOptions' in client)) {
    // In version 4, a cluster's own `eval` overlooks the keys and picks a node at random.
    const cluster = client as unknown as Version4Cluster;
    return (verb, script, keys, argument) =>
      cluster.sendCommand(keys[0], false, [verb, script, String(keys.length), ...keys, argument]);
  }
  return (verb, script, keys, argument) =>
    client[verb === 'EVAL' ? 'eval' : 'evalSha'](script, { keys, arguments: [argument] });
}

function notAClient(client: unknown): Error {
  // A URL or connection options may hold a password, so only the kind of value is shown.
  const shown = client instanceof Promise ? 'a promise' : client ? `a plain ${typeof client}` : client;
  return invalid(
    'client',
    shown,
    'new RedisStore()',
    "Pass a client: `new Redis(url)` from 'ioredis', or `await createClient({ url }).connect()` from 'redis'.",
  );
}
