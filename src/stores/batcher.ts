import { AsyncResource } from 'node:async_hooks';
import { CommandSkippedError, StoreUnavailableError } from '../core/errors.js';
import type { StoreCommand, StoreResult } from '../core/store.js';

const MAX_QUEUE_LENGTH = 20_000;

/** Applies commands in order. An `Error` in the answer fails its own command; a rejection fails them all. */
export type BatchRunner = (commands: readonly StoreCommand[]) => Promise<readonly (StoreResult | Error)[]>;

export interface BatcherOptions {
  /** The most commands in one batch. */
  readonly maxBatchSize: number;
  /** The most batches in flight. */
  readonly maxInFlight: number;
}

interface Waiting {
  readonly command: StoreCommand;
  readonly resolve: (result: StoreResult) => void;
  readonly reject: (error: unknown) => void;
}

/** Group commit: commands that arrive while the store is busy travel together in its next call. */
export class Batcher {
  private queue: Waiting[] = [];
  private readonly lanes = new Set<Promise<void>>();
  /** A batch serves many requests, so it runs in the async context of none of them. */
  private readonly context = new AsyncResource('RateLimitBatch');

  constructor(
    private readonly run: BatchRunner,
    private readonly options: BatcherOptions,
  ) {}

  submit(command: StoreCommand): Promise<StoreResult> {
    return new Promise((resolve, reject) => {
      // Commands time out in the order that they came, so the first shows whether any has.
      if (this.queue[0]?.command.abandoned) this.dropAbandoned();
      if (this.queue.length >= MAX_QUEUE_LENGTH) {
        throw new StoreUnavailableError(`${MAX_QUEUE_LENGTH} checks are already waiting for the store`);
      }
      this.queue.push({ command, resolve, reject });
      if (this.lanes.size < this.options.maxInFlight) this.context.runInAsyncScope(this.openLane, this);
    });
  }

  /** Resolves when every command submitted so far is settled. */
  async drain(): Promise<void> {
    await Promise.all(this.lanes);
  }

  private openLane(): void {
    const lane: Promise<void> = this.work(() => this.lanes.delete(lane));
    this.lanes.add(lane);
  }

  private async work(leave: () => void): Promise<void> {
    do {
      // Callers that were just answered, and those of the same tick, get to join this batch.
      await new Promise((resolve) => process.nextTick(resolve));
      this.dropAbandoned();
      if (this.queue.length > 0) await this.send(this.queue.splice(0, this.options.maxBatchSize));
    } while (this.queue.length > 0);
    leave();
  }

  private async send(batch: readonly Waiting[]): Promise<void> {
    try {
      const answers = await this.run(batch.map(({ command }) => command));
      batch.forEach(({ resolve, reject }, index) => {
        const answer = answers[index];
        if ('outcomes' in answer) resolve(answer);
        else reject(answer);
      });
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
  }

  private dropAbandoned(): void {
    this.queue = this.queue.filter(({ command, reject }) => {
      if (command.abandoned) reject(abandonedError());
      return !command.abandoned;
    });
  }
}

/** The answer to a command that was dropped because its caller had stopped waiting. */
export function abandonedError(): Error {
  return new CommandSkippedError('abandoned', 'the check timed out before it reached the store');
}
