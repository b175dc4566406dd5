import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { invalid } from '../../core/errors.js';
import type { RecordStore } from '../../core/records.js';
import {
  type RateLimitStore,
  STORE_FEATURES,
  type StoreCommand,
  type StoreContext,
  type StoreFeature,
  type StoreResult,
} from '../../core/store.js';
import type { Batcher } from '../batcher.js';
import { notApplied } from '../failures.js';
import { BatchSender } from './batch-sender.js';
import { isConnecting, isReply, type RedisClient, type ScriptClient, scriptClient } from './client.js';
import { ClusterRouter } from './cluster/cluster-router.js';
import { Job } from './job.js';
import { RedisRecords } from './records.js';
import { LOCATION, type RedisStoreOptions, type Settings, settingsOf } from './settings.js';
import { hashTagIn } from './slots.js';

type Queue = Batcher<Job> | ClusterRouter;

/**
 * Hash tags for detecting a cluster. Their slots are far apart, so that no node of a cluster is likely to have them
 * all.
 */
const PROBE_HASH_TAGS = ['{b}', '{c}', '{d}', '{a}'];
/** The least time that `open` waits for the client to connect. Start-up waits just as long for any store. */
const CONNECT_WAIT_MS = 3000;
const CONNECT_POLL_MS = 10;

/** Keeps budgets in Redis, Valkey or Redis Cluster, through the app's own `ioredis` or `redis` client. */
export class RedisStore implements RateLimitStore {
  readonly features: readonly StoreFeature[] = STORE_FEATURES;
  readonly records: RecordStore;
  private readonly client: ScriptClient;
  private readonly isConnecting: () => boolean;
  private readonly settings: Settings;
  /** Where commands are sent. It is created once it is known whether the server is a cluster. */
  private queue: Queue | undefined;
  private creatingQueue: Promise<Queue> | undefined;

  constructor(client: RedisClient, options: RedisStoreOptions = {}) {
    this.client = scriptClient(client);
    this.isConnecting = () => isConnecting(client);
    this.settings = settingsOf(options);
    this.records = new RedisRecords(this.client, this.settings);
    if (this.client.isCluster && !hashTagIn(this.settings.keyPrefix)) {
      this.queue = new ClusterRouter(this.client, this.settings);
    }
  }

  /** Loads the script into Redis. */
  async open(context: StoreContext): Promise<void> {
    this.settings.context = context;
    // Wait for the client to connect first, because one with no offline queue would fail a call made before that.
    const deadlineMs = performance.now() + Math.max(context.timeoutMs, CONNECT_WAIT_MS);
    while (this.isConnecting() && performance.now() < deadlineMs) await sleep(CONNECT_POLL_MS);
    await (this.queue instanceof ClusterRouter ? this.queue.prepare() : this.createQueueOnce());
  }

  /** Queues a command for the next script call, and resolves to its result. */
  execute(command: StoreCommand): Promise<StoreResult> {
    const job = new Job(command);
    if (this.queue) return this.queue.submit(job);
    return this.createQueueOnce().then(
      (queue) => queue.submit(job),
      (error: unknown) => Promise.reject(notApplied(error)),
    );
  }

  /** Waits for the commands in flight. The client stays open. */
  async close(): Promise<void> {
    await this.creatingQueue?.catch(() => undefined);
    await this.queue?.drain();
  }

  private createQueueOnce(): Promise<Queue> {
    return (this.creatingQueue ??= this.createQueue().then(
      (queue) => (this.queue = queue),
      (error: unknown) => {
        this.creatingQueue = undefined;
        throw isReply(error, 'MOVED') ? notAClusterClient() : error;
      },
    ));
  }

  /**
   * Pings keys in several slots to find out whether the server is a cluster, and creates the matching queue. Even a
   * plain client can be connected to a cluster with one address, such as ElastiCache Serverless.
   */
  private async createQueue(): Promise<Queue> {
    const sender = new BatchSender(this.client, this.settings);
    try {
      await sender.ping(...PROBE_HASH_TAGS);
      return sender.queue();
    } catch (error) {
      if (!isReply(error, 'CROSSSLOT')) throw error;
      await Promise.all(PROBE_HASH_TAGS.map((hashTag) => sender.ping(hashTag)));
      return new ClusterRouter(this.client, this.settings);
    }
  }
}

function notAClusterClient(): Error {
  return invalid(
    'client',
    'a client of one node of a Redis Cluster',
    LOCATION,
    "Pass `new Cluster(nodes)` from 'ioredis', or `createCluster({ rootNodes })` from 'redis'.",
  );
}
