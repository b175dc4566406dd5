import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { CommandSkippedError, StoreUnavailableError } from '../../core/errors.js';
import type { StoreResult } from '../../core/store.js';
import { abandonedError, Batcher, type BatchRunner, TIMEOUT_SHARE } from '../batcher.js';
import { defineScript, isReply, type ScriptClient } from './client.js';
import type { Job } from './job.js';
import { COMMANDS_SCRIPT } from './lua/commands-script.js';
import { decodeReply, encodeCall } from './protocol.js';
import { ServerClock } from './server-clock.js';
import type { Settings } from './settings.js';
import { hashTagOf } from './slots.js';

const SCRIPT = defineScript(COMMANDS_SCRIPT);
/** To split a smaller batch would cost more in calls than it gains. */
const MIN_BATCH_SIZE = 4;
/** Redis serves nobody else during a call, and one of this size takes it a few milliseconds. */
const MAX_BATCH_SIZE = 512;
/** One connection keeps calls in order. A cluster's redirections may not, so there one call is in flight. */
const MAX_IN_FLIGHT = 4;
/** How long a receipt outlasts its call's deadline. A cluster has one for each client, and so keeps it briefly. */
const RECEIPT_MS = { server: 60_000, cluster: 2000 };
const MOVING_SLOT_PAUSE_MS = 20;

/**
 * Turns batches into script calls. Client libraries hold calls back while they are offline and repeat
 * them after a reconnect, so each call has a deadline and a serial number, and the script checks both.
 */
export class BatchSender {
  private readonly id = randomBytes(8).toString('hex');
  private readonly clock = new ServerClock();
  private serial = 0;

  constructor(
    private readonly client: ScriptClient,
    private readonly settings: Settings,
  ) {}

  /** A queue for the jobs of one hash tag, or for all. */
  queue(hashTag = ''): Batcher<Job> {
    const { settings } = this;
    const maxInFlight = this.client.isCluster || hashTag ? 1 : MAX_IN_FLIGHT;
    // A receipt holds one reply, so each call in flight needs its own.
    const receiptKeys = Array.from({ length: maxInFlight }, (_, index) => this.receiptKey(hashTag, index));
    const run: BatchRunner<Job> = async (jobs) => {
      const receiptKey = receiptKeys.pop() as string;
      try {
        return await this.send(jobs, receiptKey, hashTag);
      } finally {
        receiptKeys.push(receiptKey);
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
    const keys = hashTags.map((hashTag) => this.receiptKey(hashTag, 0));
    const [serverMs] = (await this.client.run(
      SCRIPT,
      keys,
      encodeCall([++this.serial, 0, 0], []),
    )) as unknown[];
    this.clock.observe(Number(serverMs));
  }

  private receiptKey(hashTag: string, index: number): string {
    return `${this.settings.keyPrefix}${hashTag}receipt:${this.id}:${index}`;
  }

  private async send(
    jobs: readonly Job[],
    receiptKey: string,
    hashTag: string,
    lateCalls = 0,
    serial = ++this.serial,
  ): Promise<(StoreResult | Error)[]> {
    const { keyPrefix, context } = this.settings;
    const keys = [receiptKey];
    for (const { charges } of jobs) {
      for (const charge of charges) keys.push(`${keyPrefix}${hashTag || hashTagOf(charge)}${charge.scope}`);
    }
    const [{ sinceMs }] = jobs;
    const deadlineMs = this.clock.deadlineMs(sinceMs, context.timeoutMs, lateCalls);
    const receiptMs = hashTag ? RECEIPT_MS.cluster : RECEIPT_MS.server;
    const argument = encodeCall([serial, deadlineMs, receiptMs], jobs);
    let reply: number[];
    try {
      // A client can be set to give integers as strings.
      reply = ((await this.client.run(SCRIPT, keys, argument)) as unknown[]).map(Number);
    } catch (error) {
      if (!isSlotMoving(error)) throw error;
      await sleep(MOVING_SLOT_PAUSE_MS);
      if (performance.now() - sinceMs > context.timeoutMs * TIMEOUT_SHARE) {
        throw new CommandSkippedError('locked', 'the budget is being moved to another node of the cluster');
      }
      // With the same serial number, in case one of the client's own attempts got through.
      return this.send(jobs, receiptKey, hashTag, lateCalls, serial);
    }
    this.clock.observe(reply[0]);
    if (reply.length > 1) return decodeReply(jobs, reply);

    // The call was late, or the server's clock is not where it was thought to be. It applied nothing, unless
    // it is a repeat that came too late for its receipt.
    const isReceiptGone = deadlineMs > 0 && reply[0] >= deadlineMs + receiptMs;
    const error = isReceiptGone
      ? new StoreUnavailableError('Redis answered too late to tell whether it had applied the check')
      : abandonedError();
    // A refund that is given twice would admit too much. A quick answer shows a wrong clock, and no repeat.
    const mayBeApplied = isReceiptGone && performance.now() - sinceMs >= receiptMs;
    const again = jobs.filter(({ abandoned, kind }) => !abandoned && !(mayBeApplied && kind === 'refund'));
    const answers = again.length > 0 ? await this.send(again, receiptKey, hashTag, lateCalls + 1) : [];
    return jobs.map((job) => answers[again.indexOf(job)] ?? error);
  }
}

/** A client tries again by itself for a while, on any node, and then reports whichever of these came last. */
function isSlotMoving(error: unknown): boolean {
  return ['TRYAGAIN', 'ASK', 'MOVED'].some((code) => isReply(error, code));
}
