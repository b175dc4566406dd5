import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import type { StoreResult } from '../../core/store.js';
import { abandonedError, Batcher, type BatchRunner } from '../batcher.js';
import type { ScriptClient } from './client.js';
import { hashTagOf, type Job } from './job.js';
import { decodeReply, encodeCall } from './protocol.js';

/** Small enough that Node and Redis work at once under load, each on a batch of its own. */
const MIN_BATCH_SIZE = 32;
/** Redis serves nobody else during a call, and one of this size takes it a few milliseconds. */
const MAX_BATCH_SIZE = 512;
/** One connection keeps calls in order. A cluster's redirections may not, so there one call is in flight. */
const MAX_IN_FLIGHT = 4;

/**
 * Turns batches into script calls. Client libraries hold calls back while they are offline and repeat
 * them after a reconnect, so each call has a deadline and a serial number, and the script checks both.
 */
export class BatchSender {
  /** How long a caller waits for a command. */
  timeoutMs = 1000;
  private readonly id = randomBytes(8).toString('hex');
  private serial = 0;
  /** The server's clock less `performance.now()`, as of the last reply. */
  private clockOffsetMs = -Infinity;

  constructor(
    private readonly client: ScriptClient,
    private readonly keyPrefix: string,
  ) {}

  /** A queue for the jobs of one hash tag, or for all. */
  queue(hashTag = ''): Batcher<Job> {
    const maxInFlight = this.client.isCluster ? 1 : MAX_IN_FLIGHT;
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
    const timeoutMs = (): number => this.timeoutMs;
    return new Batcher(run, {
      minBatchSize: MIN_BATCH_SIZE,
      maxBatchSize: MAX_BATCH_SIZE,
      maxInFlight,
      get timeoutMs() {
        return timeoutMs();
      },
    });
  }

  /** Loads the script and learns the server's time, by a call that changes nothing. */
  async prepare(): Promise<void> {
    await this.call([this.receiptKey('', 0)], [], 0);
  }

  private receiptKey(hashTag: string, index: number): string {
    return `${this.keyPrefix}${hashTag}receipt:${this.id}:${index}`;
  }

  private async send(
    jobs: readonly Job[],
    receiptKey: string,
    hashTag: string,
  ): Promise<(StoreResult | Error)[]> {
    const keys = [receiptKey];
    for (const { charges } of jobs) {
      for (const charge of charges)
        keys.push(`${this.keyPrefix}${hashTag || hashTagOf(charge)}${charge.scope}`);
    }
    // The limiter gives up a little before the timeout, or after it if the event loop stalled. So the
    // deadline is early, and an overdue job that is still awaited gets a short one of its own.
    const marginMs = this.timeoutMs / 10;
    const dueMs = Math.max(jobs[0].sinceMs + this.timeoutMs - marginMs, performance.now() + marginMs);
    const reply = await this.call(keys, jobs, Math.max(0, Math.ceil(dueMs + this.clockOffsetMs)));
    if (reply.length > 1) return decodeReply(jobs, reply);

    // Nothing was applied: the call was late, or the server's clock is not where it was thought to be.
    const awaited = jobs.filter((job) => !job.abandoned);
    const answers = awaited.length > 0 ? await this.send(awaited, receiptKey, hashTag) : [];
    return jobs.map((job) => answers[awaited.indexOf(job)] ?? abandonedError());
  }

  private async call(keys: string[], jobs: readonly Job[], deadlineMs: number): Promise<number[]> {
    const argument = encodeCall(++this.serial, deadlineMs, jobs);
    // A client can be set to give integers as strings.
    const reply = ((await this.client.run(keys, argument)) as unknown[]).map(Number);
    this.clockOffsetMs = reply[0] - performance.now();
    return reply;
  }
}
