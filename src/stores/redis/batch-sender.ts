import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { CommandSkippedError, describeError, StoreUnavailableError } from '../../core/errors.js';
import { COMMANDS, type StoreResult } from '../../core/store.js';
import { abandonedError, Batcher, type BatchRunner, TIMEOUT_SHARE } from '../batcher.js';
import { notApplied } from '../failures.js';
import { defineScript, isReply, type ScriptClient } from './client.js';
import type { Job } from './job.js';
import { COMMANDS_SCRIPT } from './lua/commands-script.js';
import { decodeReply, encodeCall } from './protocol.js';
import { DeadlineClock } from './deadline-clock.js';
import type { Settings } from './settings.js';
import { hashTagOf } from './slots.js';

const SCRIPT = defineScript(COMMANDS_SCRIPT);
/**
 * A batch is split in two only if each half has this many commands. Below that, the extra call costs more than it
 * gains.
 */
const MIN_BATCH_SIZE = 4;
/**
 * The most commands in one script call. Redis serves nobody else meanwhile, and this many take it a few milliseconds.
 */
const MAX_BATCH_SIZE = 512;
/**
 * The most calls in flight on one server, whose connection keeps them in order. A cluster gets one, as redirects may
 * reorder.
 */
const MAX_IN_FLIGHT = 4;
/**
 * How long Redis keeps a call's saved reply after its deadline. It is short on a cluster, which saves one for each
 * client.
 */
const REPLY_LIFE_MS = { server: 60_000, cluster: 2000 };
const MOVING_SLOT_PAUSE_MS = 20;
/** The error codes with which Redis rejects a script before it has written anything. */
const REFUSALS = 'BUSY CLUSTERDOWN LOADING MASTERDOWN MISCONF NOAUTH NOPERM NOREPLICAS OOM READONLY'.split(
  ' ',
);

/** One script call, which carries a batch of jobs. */
interface Call {
  readonly jobs: readonly Job[];
  readonly replyKey: string;
  readonly hashTag: string;
  readonly serial: number;
  /** How many earlier calls for these jobs reached Redis after their deadline. */
  readonly lateCalls: number;
  /** Set if the connection broke during the call. Redis may then have run it, even if a repeat is reported as late. */
  mayHaveRun: boolean;
}

type Answers = (StoreResult | Error)[];

/**
 * Sends batches as script calls. Client libraries queue calls while offline and repeat them after reconnecting, so each
 * call carries a deadline and a serial number, by which the script ignores late calls and repeats.
 */
export class BatchSender {
  private readonly id = randomBytes(8).toString('hex');
  private readonly clock = new DeadlineClock();
  private serial = 0;

  constructor(
    private readonly client: ScriptClient,
    private readonly settings: Settings,
  ) {}

  /** Creates a `Batcher` that sends the jobs of one hash tag, or all jobs if no tag is given. */
  queue(hashTag = ''): Batcher<Job> {
    const { settings } = this;
    const maxInFlight = this.client.isCluster || hashTag ? 1 : MAX_IN_FLIGHT;
    // A reply key holds one reply, so each call in flight needs its own.
    const replyKeys = Array.from({ length: maxInFlight }, (_, index) => this.replyKey(hashTag, index));
    let connecting: Promise<void> | undefined;
    const run: BatchRunner<Job> = async (jobs) => {
      const replyKey = replyKeys.pop() as string;
      try {
        if (!connecting && this.client.watchConnection(replyKey))
          return await this.send(jobs, replyKey, hashTag, 0);
        // The client is not connected, so wait with a ping and hold the jobs back. If it fails, they were certainly not
        // sent.
        connecting ??= this.ping(hashTag).finally(() => (connecting = undefined));
        await connecting.catch((error: unknown) => Promise.reject(notApplied(error)));
        const awaited = jobs.filter(({ abandoned }) => !abandoned);
        const answers = await this.send(awaited, replyKey, hashTag, 0);
        return jobs.map((job) => answers[awaited.indexOf(job)] ?? abandonedError());
      } finally {
        replyKeys.push(replyKey);
      }
    };
    return new Batcher(run, {
      minBatchSize: MIN_BATCH_SIZE,
      maxBatchSize: MAX_BATCH_SIZE,
      maxInFlight,
      get timeoutMs() {
        return settings.context.timeoutMs;
      },
    });
  }

  /**
   * Runs the script with no commands, on keys with these hash tags. That loads the script and learns the server's time.
   */
  async ping(...hashTags: string[]): Promise<void> {
    const keys = hashTags.map((hashTag) => this.replyKey(hashTag, 0));
    const [serverMs] = (await this.client.run(
      SCRIPT,
      keys,
      encodeCall([++this.serial, 0, 0], []),
    )) as unknown[];
    this.clock.observe(Number(serverMs));
  }

  /** Returns the key that holds a call's saved reply. The word `receipt` in it is part of the stored format. */
  private replyKey(hashTag: string, index: number): string {
    return `${this.settings.keyPrefix}${hashTag}receipt:${this.id}:${index}`;
  }

  /**
   * Sends the jobs in one call, and returns a result or an error for each. If the call misses its deadline, the jobs
   * whose callers still wait are sent again.
   */
  private async send(
    jobs: readonly Job[],
    replyKey: string,
    hashTag: string,
    lateCalls: number,
  ): Promise<Answers> {
    if (jobs.length === 0) return [];
    const call = { jobs, replyKey, hashTag, lateCalls, serial: ++this.serial, mayHaveRun: false };
    const [{ sinceMs }] = jobs;
    const deadlineMs = this.clock.deadlineMs(sinceMs, this.settings.context.timeoutMs, lateCalls);
    const replyLifeMs = hashTag ? REPLY_LIFE_MS.cluster : REPLY_LIFE_MS.server;
    let reply: number[];
    try {
      // Convert the reply to numbers, because a client can be configured to return integers as strings.
      reply = (await this.deliver(call, encodeCall([call.serial, deadlineMs, replyLifeMs], jobs))).map(
        Number,
      );
    } catch (error) {
      return jobs.map(({ kind }) => (COMMANDS[kind].writes ? (error as Error) : notApplied(error)));
    }
    this.clock.observe(reply[0]);
    if (reply.length > 1) return decodeReply(jobs, reply);

    // A reply with only the time means that the call missed its deadline and changed nothing. But if it was a repeat,
    // and the saved reply may have expired, the first attempt could have been applied.
    if (call.mayHaveRun && deadlineMs > 0 && reply[0] >= deadlineMs + replyLifeMs) {
      const error = new StoreUnavailableError(
        'Redis answered too late to tell whether it had applied the check',
      );
      return jobs.map(() => error);
    }
    const awaited = jobs.filter(({ abandoned }) => !abandoned);
    const answers = await this.send(awaited, replyKey, hashTag, lateCalls + 1);
    return jobs.map((job) => answers[awaited.indexOf(job)] ?? abandonedError());
  }

  /**
   * Runs the script and returns Redis's reply. It rejects with a `CommandSkippedError` if the call certainly did not
   * run. If the connection fails, it sends the call once more, which returns the saved reply if the first one got
   * through.
   */
  private async deliver(call: Call, argument: string): Promise<unknown[]> {
    const { keyPrefix, context } = this.settings;
    const { jobs, replyKey, hashTag } = call;
    const keys = [replyKey];
    for (const { charges } of jobs) {
      for (const charge of charges) keys.push(`${keyPrefix}${hashTag || hashTagOf(charge)}${charge.scope}`);
    }
    let connectionError: unknown;
    for (;;) {
      const isUnbroken = this.client.watchConnection(replyKey);
      try {
        const reply = await this.client.run(SCRIPT, keys, argument);
        call.mayHaveRun ||= !isUnbroken?.();
        return reply as unknown[];
      } catch (error) {
        if (isSlotMoving(error)) {
          await sleep(MOVING_SLOT_PAUSE_MS);
          if (performance.now() - jobs[0].sinceMs <= context.timeoutMs * TIMEOUT_SHARE) continue;
          const message = 'the budget is being moved to another node of the cluster';
          throw connectionError ?? new CommandSkippedError('locked', message);
        }
        if (connectionError) throw connectionError;
        if (isUnbroken?.() && REFUSALS.some((code) => isReply(error, code))) throw notApplied(error);
        // Do not repeat a call that Redis answered with an error. The script may have stopped halfway, with no saved
        // reply.
        if (isFromRedis(error)) throw error;
        connectionError = error;
        call.mayHaveRun = true;
      }
    }
  }
}

/**
 * Whether an error is a reply from Redis, which starts with a code in capitals. The clients' own errors are sentences.
 */
function isFromRedis(error: unknown): boolean {
  return /^[A-Z]{3,} /.test(describeError(error));
}

/**
 * Whether an error means that the key's slot is moving between nodes. A client reports these once its own retries run
 * out.
 */
function isSlotMoving(error: unknown): boolean {
  return ['TRYAGAIN', 'ASK', 'MOVED'].some((code) => isReply(error, code));
}
