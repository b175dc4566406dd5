import { performance } from 'node:perf_hooks';
import type { Charge, CommandKind, StoreCommand } from '../../core/store.js';

/** A command that is being sent to Redis. On a cluster, it may hold only those charges that fall in one slot. */
export class Job implements StoreCommand {
  readonly nowMs: number | undefined;

  constructor(
    private readonly command: StoreCommand,
    readonly kind: CommandKind = command.kind,
    readonly charges: readonly Charge[] = command.charges,
    /** When the caller began to wait, by `performance.now()`. */
    readonly sinceMs: number = performance.now(),
    /** True if a budget in another slot refuses the command, so that this part must spend nothing. */
    readonly refusedElsewhere: boolean = false,
  ) {
    this.nowMs = command.nowMs;
  }

  get abandoned(): boolean {
    return this.command.abandoned;
  }

  /**
   * The span of time that the calendar periods of all the command's charges cover, if it has any. If the server's time
   * is outside it, the script changes nothing.
   */
  get calendarMs(): readonly [number, number] | undefined {
    let spanMs: [number, number] | undefined;
    for (const { periodsMs } of this.command.charges) {
      if (!periodsMs) continue;
      const [fromMs, untilMs] = spanMs ?? [-Infinity, Infinity];
      spanMs = [Math.max(fromMs, periodsMs[0]), Math.min(untilMs, periodsMs[periodsMs.length - 1])];
    }
    return spanMs && ['consume', 'peek', 'spend'].includes(this.kind) ? spanMs : undefined;
  }

  /** Creates a job for some of this one's charges. It keeps the same caller and start time. */
  part(kind: CommandKind, charges: readonly Charge[], refusedElsewhere = false): Job {
    return new Job(this.command, kind, charges, this.sinceMs, refusedElsewhere);
  }
}
