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

/** Adapts a client, or throws a `RateLimitConfigError` for anything that is not one. */
export function scriptClient(client: RedisClient): ScriptClient {
  const candidate = Object(client) as Partial<IoRedisClient & NodeRedisClient>;
  if (typeof candidate.evalSha === 'function') {
    const redis = client as NodeRedisClient;
    return {
      isCluster: 'getSlotMaster' in redis,
      run: (keys, argument) =>
        redis
          .evalSha(SCRIPT_SHA, { keys, arguments: [argument] })
          .catch(whenNotCached(() => redis.eval(SCRIPT, { keys, arguments: [argument] }))),
    };
  }
  if (typeof candidate.evalsha === 'function') {
    const ioredis = client as IoRedisClient;
    return {
      isCluster: ioredis.isCluster,
      run: (keys, argument) =>
        ioredis
          .evalsha(SCRIPT_SHA, keys.length, ...keys, argument)
          .catch(whenNotCached(() => ioredis.eval(SCRIPT, keys.length, ...keys, argument))),
    };
  }
  // A URL or connection options may hold a password, so only the kind of value is shown.
  const shown = client instanceof Promise ? 'a promise' : client ? `a plain ${typeof client}` : client;
  throw invalid(
    'client',
    shown,
    'new RedisStore()',
    "Pass a client: `new Redis(url)` from 'ioredis', or `await createClient({ url }).connect()` from 'redis'.",
  );
}

/** A restart, a failover and SCRIPT FLUSH all empty the script cache. EVAL runs the script and refills it. */
function whenNotCached(evaluate: () => Promise<unknown>): (error: unknown) => Promise<unknown> {
  return (error) => (describeError(error).startsWith('NOSCRIPT') ? evaluate() : Promise.reject(error));
}
