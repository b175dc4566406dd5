import { hash } from 'node:crypto';
import { describeError, invalid } from '../../core/errors.js';
import { LOCATION } from './settings.js';
import { slotOf } from './slots.js';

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

/** A Lua script, and the SHA-1 under which Redis caches it. */
export interface Script {
  readonly source: string;
  readonly sha: string;
}

/**
 * Returns whether the connection has stayed up since `watchConnection`, so that the client cannot have repeated a call.
 */
export type IsUnbroken = () => boolean;

/** The common interface of an `ioredis` or `redis` client, with only what the store needs to run scripts. */
export interface ScriptClient {
  readonly isCluster: boolean;
  run(script: Script, keys: string[], argument: string): Promise<unknown>;
  /** The address of the node that holds a key, as far as the client knows. Empty outside a cluster. */
  nodeOf(key: string): string;
  /** Starts watching the connection that a call on this key would use. Returns undefined if that is not connected. */
  watchConnection(key: string): IsUnbroken | undefined;
}

interface Adapter {
  readonly isCluster: boolean;
  evaluate(verb: 'eval' | 'evalsha', script: string, keys: string[], argument: string): Promise<unknown>;
  nodeOf(slot: number): string | undefined;
  watchConnection: ScriptClient['watchConnection'];
}

interface IoRedisConnection {
  readonly status: string;
  readonly stream: unknown;
  readonly options: { readonly host: string; readonly port: number };
}

interface NodeRedisNode {
  readonly address: string;
  readonly client?: { readonly isReady?: boolean };
}

interface IoRedisCluster {
  readonly options?: { readonly enableAutoPipelining?: boolean };
  readonly slots?: readonly (readonly string[] | undefined)[];
  nodes(role: 'master'): IoRedisConnection[];
  pipeline(commands: unknown[][]): { exec(): Promise<[Error | null, unknown][]> };
}

interface NodeRedisCluster {
  readonly slots?: readonly ({ readonly master: NodeRedisNode } | undefined)[];
  sendCommand(firstKey: string, isReadonly: boolean, command: string[]): Promise<unknown>;
}

/** Always reports a possible break. It is for a pool or a wrapper, whose connection cannot be watched. */
const CANNOT_TELL: IsUnbroken = () => false;

export function defineScript(source: string): Script {
  return { source, sha: hash('sha1', source) };
}

/** Adapts a client, or throws a `RateLimitConfigError` for anything that is not one. */
export function scriptClient(client: RedisClient): ScriptClient {
  const { isCluster, evaluate, nodeOf, watchConnection } = adapt(client);
  return {
    isCluster,
    // If Redis does not have the script, as after a restart or failover, send it with EVAL, which also caches it again.
    run: ({ source, sha }, keys, argument) =>
      evaluate('evalsha', sha, keys, argument).catch((error: unknown) => {
        if (!isReply(error, 'NOSCRIPT')) throw nameDeniedCommands(error, source);
        return evaluate('eval', source, keys, argument).catch((again: unknown) =>
          Promise.reject(nameDeniedCommands(again, source)),
        );
      }),
    nodeOf: (key) => nodeOf(slotOf(key)) ?? '',
    watchConnection,
  };
}

/** Adds the script's commands to an ACL error, because before 7.2 Redis does not say which one the user may not run. */
function nameDeniedCommands(error: unknown, source: string): unknown {
  if (!describeError(error).includes("can't run this command")) return error;
  const commands = new Set(source.match(/(?<=(?:call|try)\(')[A-Z]+/g));
  return new Error(`${describeError(error)} The Redis user needs ${[...commands].join(', ')}.`, {
    cause: error,
  });
}

/** Whether the client is trying to connect by itself. */
export function isConnecting(client: RedisClient): boolean {
  const { status, isOpen, isReady } = client as { status?: string; isOpen?: boolean; isReady?: boolean };
  return status
    ? ['connecting', 'connect', 'reconnecting'].includes(status)
    : isOpen === true && isReady === false;
}

/** Whether an error is Redis's error reply with this code, or quotes that reply in its message. */
export function isReply(error: unknown, code: string): boolean {
  // Split on an optional minus too, because Redis 6 quotes an error from inside a script with its leading minus.
  return describeError(error).split(/ -?/).includes(code);
}

function adapt(client: RedisClient): Adapter {
  const object = Object(client) as RedisClient;
  // `evalsha` alone does not prove ioredis: other clients, such as Upstash's, have one with different parameters.
  if ('evalsha' in object && ('isCluster' in object || 'defineCommand' in object))
    return adaptIoRedis(object);
  if ('evalSha' in object) return adaptNodeRedis(object);

  // A URL or connection options may hold a password, so only the kind of value is shown.
  const { name = 'Object' } = Object(client).constructor ?? {};
  const isPlain = object !== client || name === 'Object';
  const plainKind = 'eval' in object ? 'a client of another library' : `a plain ${typeof client}`;
  const kind = isPlain ? plainKind : `a ${name}`;
  throw invalid(
    'client',
    client instanceof Promise ? 'a promise' : client && kind,
    LOCATION,
    "Pass a client: `new Redis(url)` from 'ioredis', or `await createClient({ url }).connect()` from 'redis'.",
  );
}

function adaptIoRedis(client: IoRedisClient): Adapter {
  const cluster = client as unknown as IoRedisCluster;
  const direct: Adapter['evaluate'] = (verb, script, keys, argument) =>
    client[verb](script, keys.length, ...keys, argument);
  // Sends the call in a pipeline of its own. Before ioredis 5.11, a cluster's automatic pipelining mistakes the script
  // for its key, and so sends it to the wrong node.
  const inOwnPipeline: Adapter['evaluate'] = async (verb, script, keys, argument) => {
    const [[error, reply]] = await cluster.pipeline([[verb, script, keys.length, ...keys, argument]]).exec();
    if (error) throw error;
    return reply;
  };
  const connectionTo = (key: string): IoRedisConnection | undefined => {
    if (!client.isCluster) return client as unknown as IoRedisConnection;
    const address = cluster.slots?.[slotOf(key)]?.[0];
    return cluster.nodes('master').find(({ options }) => `${options.host}:${options.port}` === address);
  };
  return {
    isCluster: client.isCluster,
    evaluate: client.isCluster && cluster.options?.enableAutoPipelining ? inOwnPipeline : direct,
    nodeOf: (slot) => cluster.slots?.[slot]?.[0],
    watchConnection(key) {
      if (!('status' in client)) return CANNOT_TELL;
      const connection = connectionTo(key);
      if (connection?.status !== 'ready') return undefined;
      const { stream } = connection;
      return () => connection.status === 'ready' && connection.stream === stream;
    },
  };
}

function adaptNodeRedis(client: NodeRedisClient): Adapter {
  const cluster = client as unknown as NodeRedisCluster;
  const isCluster = 'getSlotMaster' in client;
  const direct: Adapter['evaluate'] = (verb, script, keys, argument) =>
    client[verb === 'eval' ? 'eval' : 'evalSha'](script, { keys, arguments: [argument] });
  // Routes the call by its first key. In node-redis 4, a cluster's own `eval` ignores the keys and picks a random node.
  const byFirstKey: Adapter['evaluate'] = (verb, script, keys, argument) =>
    cluster.sendCommand(keys[0], false, [verb, script, String(keys.length), ...keys, argument]);
  return {
    isCluster,
    evaluate: isCluster && !('withCommandOptions' in client) ? byFirstKey : direct,
    nodeOf: (slot) => cluster.slots?.[slot]?.master.address,
    watchConnection(key) {
      if (!isCluster && !('isReady' in client)) return CANNOT_TELL;
      const connection = isCluster ? cluster.slots?.[slotOf(key)]?.master.client : client;
      if (!(connection as NodeRedisNode['client'])?.isReady) return undefined;
      // Report the connection as unbroken, except for a Sentinel client: no other node-redis client repeats a call by
      // itself.
      return () => !('getSentinelNode' in client);
    },
  };
}
