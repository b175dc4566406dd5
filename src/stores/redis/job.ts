import { performance } from 'node:perf_hooks';
import { digest } from '../../core/digest.js';
import type { Charge, CommandKind, StoreCommand } from '../../core/store.js';

/** The hash tag of a client's keys, which keeps all its budgets in one slot of a cluster. */
export function hashTagOf(charge: Charge): string {
  return `{${digest(charge.client)}}`;
}

/** A command on its way to Redis. On a cluster, it may be the part of one that falls in one slot. */
export class Job implements StoreCommand {
  readonly kind: CommandKind;
  readonly nowMs: number | undefined;

  constructor(
    private readonly command: StoreCommand,
    readonly charges: readonly Charge[] = command.charges,
    /** When the caller began to wait, by `performance.now()`. */
    readonly sinceMs: number = performance.now(),
    /** A budget in another slot has refused the command, so this part must spend nothing. */
    readonly refusedElsewhere: boolean = false,
  ) {
    this.kind = command.kind;
    this.nowMs = command.nowMs;
  }

  get abandoned(): boolean {
    return this.command.abandoned;
  }
}
