import { AsyncResource } from 'node:async_hooks';
import { performance } from 'node:perf_hooks';
import { CommandSkippedError } from '../core/errors.js';
import type { StoreCommand, StoreResult } from '../core/store.js';
import { type takeIndependent, takeRelated } from './independent.js';
import { type Queued, shed } from './shedding.js';

/** The most commands that may wait for a store. It bounds memory, whatever the rate and the timeout. */
export const MAX_QUEUE_LENGTH = 20_000;
/** A command should be answered within this share of the timeout. The rest allows for a slow batch. */
export const TIMEOUT_SHARE = 0.8;
/**
 * Shedding keeps only this share of the commands that would fit, so that its scan of the whole queue is seldom
 * repeated.
 */
const KEPT_SHARE = 0.8;

/**
 * Lets a running batch take over queued commands of its own clients that pass `accepts`. The batch must answer them
 * too, after its own.
 */
export type TakeQueued<Command = StoreCommand> = (accepts: (command: StoreCommand) => boolean) => Command[];

/** Applies commands in order. An `Error` in the answer fails its own command; a rejection fails them all. */
export type BatchRunner<Command = StoreCommand> = (
  commands: readonly Command[],
  takeQueued: TakeQueued<Command>,
) => Promise<readonly (StoreResult | Error)[]>;

/** The options of a `Batcher`. Each is read every time that it is needed, so it can be a getter. */
export interface BatcherOptions {
  /** The most commands in one batch. */
  readonly maxBatchSize: number;
  /** The most batches in flight. */
  readonly maxInFlight: number;
  /**
   * Under sustained load, the commands are split into two batches if each gets at least this many and `maxInFlight`
   * allows. Node then works on one half while the store has the other.
   */
  readonly minBatchSize?: number;
  /**
   * For a store that may run batches in any order: picks the commands that are safe to send beside the running ones.
   * Without it, batches are cut from the front of the queue.
   */
  readonly takeBeside?: typeof takeIndependent;
  /** How long a caller waits for an answer. Without it, commands are shed only when the queue is full. */
  readonly timeoutMs?: number;
}

interface Waiting<Command extends StoreCommand> extends Queued {
  readonly command: Command;
  readonly sinceMs: number;
  readonly resolve: (result: StoreResult) => void;
}

/**
 * Sends commands to a store in batches (group commit). Those that arrive while the store is busy go together in its
 * next call, in order of arrival. Those that it could not answer in time are rejected.
 */
export class Batcher<Command extends StoreCommand = StoreCommand> {
  private queue: Waiting<Command>[] = [];
  private readonly inFlight: (readonly Command[])[] = [];
  private isScheduled = false;
  private hasJustAnswered = false;
  /** How many commands were in flight when a batch last started. */
  private lastLoad = 0;
  private lastBatchMs = 0;
  /** The estimated duration of a batch. It is the shorter of the last two, so that one slow batch sheds nothing. */
  private batchMs = 0;
  private readonly onIdle: (() => void)[] = [];
  /** The async context in which batches run. A batch serves many requests, so it must not run in any one request's. */
  private readonly context = new AsyncResource('RateLimitBatch');

  constructor(
    private readonly run: BatchRunner<Command>,
    private readonly options: BatcherOptions,
  ) {}

  /** The commands that the store is working on. */
  get running(): Command[] {
    return ([] as Command[]).concat(...this.inFlight);
  }

  submit(command: Command): Promise<StoreResult> {
    return new Promise((resolve, reject) => {
      // Drop commands whose callers have timed out. They time out in order, so only the first needs checking.
      if (this.queue[0]?.command.abandoned) this.queue = this.queue.filter(isAwaited);
      this.queue.push({ command, sinceMs: performance.now(), resolve, reject });
      if (this.queue.length > MAX_QUEUE_LENGTH) this.shedTo(MAX_QUEUE_LENGTH * KEPT_SHARE);
      if (!this.isScheduled && this.inFlight.length < this.guaranteedInFlight)
        this.context.runInAsyncScope(this.schedule, this);
    });
  }

  /** Resolves when every command submitted so far is settled. */
  async drain(): Promise<void> {
    if (this.isScheduled || this.inFlight.length > 0)
      await new Promise<void>((resolve) => this.onIdle.push(resolve));
  }

  private get load(): number {
    return this.inFlight.reduce((count, { length }) => count + length, 0);
  }

  /**
   * How many batches can always be in flight. An unordered store gets a second only if it shares no client with the
   * first.
   */
  private get guaranteedInFlight(): number {
    return this.options.takeBeside ? 1 : this.options.maxInFlight;
  }

  /** Starts batches on the next tick, so that other commands submitted in this tick can join them. */
  private schedule(): void {
    this.isScheduled = true;
    process.nextTick(this.startBatches);
  }

  private readonly startBatches = (): void => {
    const { inFlight, guaranteedInFlight } = this;
    const { maxBatchSize, maxInFlight, minBatchSize = Infinity } = this.options;
    this.shedLate(Math.max(maxBatchSize * guaranteedInFlight, this.lastLoad));
    const totalCommands = this.load + this.queue.length;
    const isBusy = this.hasJustAnswered || inFlight.length > 0;
    const isHalved = maxInFlight > 1 && isBusy && totalCommands >= 2 * minBatchSize;
    const size = Math.min(isHalved ? Math.ceil(totalCommands / 2) : totalCommands, maxBatchSize);
    const allowedInFlight = isHalved ? maxInFlight : guaranteedInFlight;
    while (this.queue.length > 0 && inFlight.length < allowedInFlight) {
      const taken = this.take(size, allowedInFlight > guaranteedInFlight);
      if (taken.length === 0) break;
      const batch = taken.filter(isAwaited);
      if (batch.length > 0) void this.send(batch);
    }
    this.isScheduled = this.hasJustAnswered = false;
    if (inFlight.length === 0) for (const resolve of this.onIdle.splice(0)) resolve();
  };

  private take(wanted: number, mayOverlap: boolean): Waiting<Command>[] {
    if (!mayOverlap) return this.queue.splice(0, wanted);
    const { batch, rest } = this.options.takeBeside!(this.queue, this.running, {
      wanted,
      max: this.options.maxBatchSize,
    });
    this.queue = rest;
    return batch;
  }

  private async send(batch: Waiting<Command>[]): Promise<void> {
    const startMs = performance.now();
    const commands = batch.map(({ command }) => command);
    this.inFlight.push(commands);
    this.lastLoad = this.load;
    try {
      const answers = await this.run(commands, (accepts) => this.extend(batch, commands, accepts));
      batch.forEach(({ resolve, reject }, index) => {
        const answer = answers[index];
        if ('outcomes' in answer) resolve(answer);
        else reject(answer);
      });
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
    this.inFlight.splice(this.inFlight.indexOf(commands), 1);
    this.hasJustAnswered = true;
    const tookMs = performance.now() - startMs;
    this.batchMs = Math.min(tookMs, this.lastBatchMs);
    this.lastBatchMs = tookMs;
    if (!this.isScheduled) this.schedule();
  }

  private extend(
    batch: Waiting<Command>[],
    commands: Command[],
    accepts: (command: StoreCommand) => boolean,
  ): Command[] {
    if (this.queue.length === 0) return [];
    const { batch: joining, rest } = takeRelated(this.queue, commands, accepts);
    this.queue = rest;
    return joining.map((waiting) => {
      batch.push(waiting);
      commands.push(waiting.command);
      return waiting.command;
    });
  }

  /**
   * Sheds the commands that would time out in the queue, given that the store serves `roundSize` in each `batchMs`. It
   * always keeps at least one round.
   */
  private shedLate(roundSize: number): void {
    const { queue, batchMs } = this;
    if (queue.length <= roundSize || batchMs === 0) return;
    const maxWaitMs = (this.options.timeoutMs ?? Infinity) * TIMEOUT_SHARE;
    const nowMs = performance.now();
    let excess = 0;
    for (let ahead = roundSize; ahead < queue.length; ahead++) {
      const roundsLeft = Math.floor((queue[ahead].sinceMs + maxWaitMs - nowMs) / batchMs);
      excess = Math.max(excess, ahead + 1 - Math.max(1, roundsLeft) * roundSize);
    }
    if (excess > 0) this.shedTo(Math.max(roundSize, (queue.length - excess) * KEPT_SHARE));
  }

  private shedTo(room: number): void {
    this.queue = shed(this.queue.filter(isAwaited), Math.floor(room));
  }
}

/** Returns whether the caller still waits for a command. If not, it also rejects the command. */
function isAwaited({ command, reject }: Queued): boolean {
  if (command.abandoned) reject(abandonedError());
  return !command.abandoned;
}

/** Creates the error for a command that was dropped because its caller had stopped waiting. */
export function abandonedError(): Error {
  return new CommandSkippedError('abandoned', 'the check timed out before it reached the store');
}
