import { invalid } from '../../core/errors.js';
import type { RateLimitStore, StoreCommand, StoreContext, StoreResult } from '../../core/store.js';
import type { Batcher } from '../batcher.js';
import { BatchSender } from './batch-sender.js';
import { type RedisClient, scriptClient } from './client.js';
import { ClusterRouter } from './cluster-router.js';
import { Job } from './job.js';

/** Options of a `RedisStore`. */
export interface RedisStoreOptions {
  /**
   * Starts every key, after any prefix of the client's own. Apps share budgets if they share it. On a
   * cluster, a hash tag in it (`'{limits}:'`) keeps all budgets in one slot. Default: `'rate-limit:'`.
   */
  readonly keyPrefix?: string;
}

const PLACE = 'new RedisStore()';
/** Redis hashes only what lies between a key's first `{` and the next `}`, unless that is nothing. */
const HASH_TAG = /^[^{]*\{[^}]+\}/;

/** Keeps budgets in Redis, Valkey or Redis Cluster, through the app's own `ioredis` or `redis` client. */
export class RedisStore implements RateLimitStore {
  private readonly sender: BatchSender;
  private readonly queue: Batcher<Job> | ClusterRouter;

  constructor(client: RedisClient, options: RedisStoreOptions = {}) {
    const redis = scriptClient(client);
    const keyPrefix = keyPrefixOf(options);
    this.sender = new BatchSender(redis, keyPrefix);
    this.queue =
      redis.isCluster && !HASH_TAG.test(keyPrefix) ? new ClusterRouter(this.sender) : this.sender.queue();
  }

  /** Loads the script into Redis. */
  open(context: StoreContext): Promise<void> {
    this.sender.timeoutMs = context.timeoutMs;
    return this.sender.prepare();
  }

  /** Applies a command in the next script call. */
  execute(command: StoreCommand): Promise<StoreResult> {
    return this.queue.submit(new Job(command));
  }

  /** Waits for the commands in flight. The client stays open. */
  close(): Promise<void> {
    return this.queue.drain();
  }
}

function keyPrefixOf(options: RedisStoreOptions): string {
  if (typeof options !== 'object' || options === null) {
    throw invalid('options', options, PLACE, "Use an object, such as { keyPrefix: 'my-app:' }.");
  }
  const { keyPrefix = 'rate-limit:', ...others } = options;
  const [unknown] = Object.keys(others);
  if (unknown !== undefined) throw invalid('option', unknown, PLACE, 'The only option is keyPrefix.');
  if (typeof keyPrefix !== 'string')
    throw invalid('keyPrefix', keyPrefix, PLACE, "Use a string, such as 'my-app:'.");
  if (keyPrefix.includes('{') && !HASH_TAG.test(keyPrefix)) {
    throw invalid(
      'keyPrefix',
      keyPrefix,
      PLACE,
      "Leave out the braces, or make them a hash tag, such as '{my-app}:'.",
    );
  }
  return keyPrefix;
}
