import { performance } from 'node:perf_hooks';
import type { Charge, CommandKind, StoreCommand } from '../../core/store.js';

/** A command on its way to Redis. On a cluster, it may be the part of one that falls in one slot. */
export class Job implements StoreCommand {
  readonly nowMs: number | undefined;

  constructor(
    private readonly command: StoreCommand,
    readonly kind: CommandKind = command.kind,
    readonly charges: readonly Charge[] = command.charges,
    /** When the caller began to wait, by `performance.now()`. */
    readonly sinceMs: number = performance.now(),
    /** A budget in another slot refuses the command, so this part must spend nothing. */
    readonly refusedElsewhere: boolean = false,
  ) {
    this.nowMs = command.nowMs;
  }

  get abandoned(): boolean {
    return this.command.abandoned;
  }

  /** The time, from and until, that all the command's calendar periods cover. Outside it, nothing is done. */
  get calendarMs(): readonly [number, number] | undefined {
    let spanMs: [number, number] | undefined;
    for (const { periodsMs } of this.command.charges) {
      if (!periodsMs) continue;
      const [fromMs, untilMs] = spanMs ?? [-Infinity, Infinity];
      spanMs = [Math.max(fromMs, periodsMs[0]), Math.min(untilMs, periodsMs[periodsMs.length - 1])];
    }
    return spanMs && ['consume', 'peek', 'spend'].includes(this.kind) ? spanMs : undefined;
  }

  /** A job for some of the charges, with the same caller. */
  part(kind: CommandKind, charges: readonly Charge[], refusedElsewhere = false): Job {
    return new Job(this.command, kind, charges, this.sinceMs, refusedElsewhere);
  }
}
