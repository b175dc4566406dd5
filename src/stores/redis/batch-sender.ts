import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import type { StoreResult } from '../../core/store.js';
import { abandonedError, Batcher } from '../batcher.js';
import type { ScriptClient } from './client.js';
import { hashTagOf, type Job } from './job.js';
import { type Batch, decodeReply, encodeJobs } from './protocol.js';

/** Redis serves nobody else while a script runs. This many checks take it about a millisecond. */
const MAX_BATCH_SIZE = 128;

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

  /** A queue for the jobs of one hash tag, or for all. It has one call in flight, which keeps their order. */
  queue(hashTag = ''): Batcher {
    const receiptKey = `${this.keyPrefix}${hashTag}receipt:${this.id}`;
    return new Batcher((jobs) => this.send(jobs as readonly Job[], receiptKey, hashTag), {
      maxBatchSize: MAX_BATCH_SIZE,
      maxInFlight: 1,
    });
  }

  /** Loads the script and learns the server's time, by a call that changes nothing. */
  async prepare(): Promise<void> {
    await this.call([`${this.keyPrefix}receipt:${this.id}`], [], 0);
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
    // The limiter waits longer after a stall of the event loop, so an overdue job still gets a chance.
    const dueMs = Math.max(jobs[0].sinceMs + this.timeoutMs, performance.now() + this.timeoutMs / 10);
    const reply = await this.call(keys, encodeJobs(jobs), Math.max(0, Math.ceil(dueMs + this.clockOffsetMs)));
    if (reply.length > 1) return decodeReply(jobs, reply);

    // Nothing was applied: the call was late, or the server's clock is not where it was thought to be.
    const awaited = jobs.filter((job) => !job.abandoned);
    const answers = awaited.length > 0 ? await this.send(awaited, receiptKey, hashTag) : [];
    return jobs.map((job) => answers[awaited.indexOf(job)] ?? abandonedError());
  }

  private async call(keys: string[], commands: Batch['commands'], deadlineMs: number): Promise<number[]> {
    const batch: Batch = { serial: ++this.serial, deadlineMs, commands };
    // A client can be set to give integers as strings.
    const reply = ((await this.client.run(keys, JSON.stringify(batch))) as unknown[]).map(Number);
    this.clockOffsetMs = reply[0] - performance.now();
    return reply;
  }
}
