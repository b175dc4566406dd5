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
/** To split a smaller batch would cost more in calls than it gains. */
const MIN_BATCH_SIZE = 4;
/** Redis serves nobody else during a call, and one of this size takes it a few milliseconds. */
const MAX_BATCH_SIZE = 512;
/** One connection keeps calls in order. A cluster's redirections may not, so there one call is in flight. */
const MAX_IN_FLIGHT = 4;
/** How long a saved reply outlasts its call's deadline. A cluster has one for each client, and so keeps it briefly. */
const REPLY_LIFE_MS = { server: 60_000, cluster: 2000 };
const MOVING_SLOT_PAUSE_MS = 20;
/** The replies with which Redis turns a script away, or stops it at its first write. */
const REFUSALS = 'BUSY CLUSTERDOWN LOADING MASTERDOWN MISCONF NOAUTH NOPERM NOREPLICAS OOM READONLY'.split(
  ' ',
);

/** One batch on its way to Redis. */
interface Call {
  readonly jobs: readonly Job[];
  readonly replyKey: string;
  readonly hashTag: string;
  readonly serial: number;
  /** How many calls for these jobs reached Redis after their deadline. */
  readonly lateCalls: number;
  /** Set when a connection broke under the call. Redis may have run it, whatever it says to a repeat. */
  mayHaveRun: boolean;
}

type Answers = (StoreResult | Error)[];

/**
 * Turns batches into script calls. Client libraries hold calls back while they are offline and repeat
 * them after a reconnect, so each call has a deadline and a serial number, and the script checks both.
 */
export class BatchSender {
  private readonly id = randomBytes(8).toString('hex');
  private readonly clock = new DeadlineClock();
  private serial = 0;

  constructor(
    private readonly client: ScriptClient,
    private readonly settings: Settings,
  ) {}

  /** A queue for the jobs of one hash tag, or for all. */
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
        // A ping waits for the connection in the jobs' place. If it fails, they were certainly not sent.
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

  /** A call on keys with these hash tags that changes nothing. It loads the script, and learns the time. */
  async ping(...hashTags: string[]): Promise<void> {
    const keys = hashTags.map((hashTag) => this.replyKey(hashTag, 0));
    const [serverMs] = (await this.client.run(
      SCRIPT,
      keys,
      encodeCall([++this.serial, 0, 0], []),
    )) as unknown[];
    this.clock.observe(Number(serverMs));
  }

  private replyKey(hashTag: string, index: number): string {
    return `${this.settings.keyPrefix}${hashTag}receipt:${this.id}:${index}`;
  }

  /** Answers each job, with an error if need be. Those that reach Redis late and are still awaited are sent again. */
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
      // A client can be set to give integers as strings.
      reply = (await this.deliver(call, encodeCall([call.serial, deadlineMs, replyLifeMs], jobs))).map(
        Number,
      );
    } catch (error) {
      return jobs.map(({ kind }) => (COMMANDS[kind].writes ? (error as Error) : notApplied(error)));
    }
    this.clock.observe(reply[0]);
    if (reply.length > 1) return decodeReply(jobs, reply);

    // The call was late, or the server's clock is not where it was thought to be. It applied nothing, unless
    // it is a repeat that came too late for its saved reply.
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
   * Gets Redis's reply to a call, and rejects with a `CommandSkippedError` if it certainly did not run. If the
   * connection fails, it sends the call once more, so that the saved reply can tell whether the first got through.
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
        // A script that fails halfway leaves no saved reply, so it must not be repeated.
        if (isFromRedis(error)) throw error;
        connectionError = error;
        call.mayHaveRun = true;
      }
    }
  }
}

/** An error reply starts with its code in capitals. The clients' own errors are sentences. */
function isFromRedis(error: unknown): boolean {
  return /^[A-Z]{3,} /.test(describeError(error));
}

/** A client tries again by itself for a while, on any node, and then reports whichever of these came last. */
function isSlotMoving(error: unknown): boolean {
  return ['TRYAGAIN', 'ASK', 'MOVED'].some((code) => isReply(error, code));
}
