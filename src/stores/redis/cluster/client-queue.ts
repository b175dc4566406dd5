import type { Charge, StoreResult } from '../../../core/store.js';
import type { Batcher } from '../../batcher.js';
import type { Job } from '../job.js';

/** A command's place in a queue. */
export interface Turn {
  /** Resolves when all earlier commands have ended their turns. */
  readonly begun: Promise<unknown>;
  readonly end: () => void;
}

/** The way to one client's budgets, which share a slot. It exists while commands are using it. */
export class ClientQueue {
  /** The commands that are using it. */
  length = 0;
  /** Rises with each command sent whose effect `unitsSent` does not fully tell, and when the time moves. */
  surprises = 0;
  private lastNowMs: number | undefined;
  private lastTurnEnded: Promise<unknown> = Promise.resolve();
  private readonly unitsByScope = new Map<string, number>();

  constructor(
    readonly hashTag: string,
    /** The node that held the slot when the queue was made. */
    readonly node: string,
    private readonly batcher: Batcher<Job>,
  ) {}

  takeTurn(): Turn {
    const begun = this.lastTurnEnded;
    let end!: () => void;
    const ended = new Promise<void>((resolve) => (end = resolve));
    this.lastTurnEnded = begun.then(() => ended);
    return { begun, end };
  }

  /** The units that this queue has so far sent to be spent on a charge's budget. */
  unitsSent({ scope }: Charge): number {
    return this.unitsByScope.get(scope) ?? 0;
  }

  /** `fitting` lists the charges that a `consume` is expected to spend, where that is known. */
  send(job: Job, fitting?: readonly Charge[]): Promise<StoreResult> {
    if ((!fitting && job.kind !== 'peek') || job.nowMs !== this.lastNowMs) this.surprises++;
    this.lastNowMs = job.nowMs;
    for (const charge of fitting ?? (spends(job) ? job.charges : [])) {
      this.unitsByScope.set(charge.scope, this.unitsSent(charge) + charge.cost);
    }
    return this.batcher.submit(job);
  }
}

export function spends({ kind }: Job): boolean {
  return kind === 'consume' || kind === 'spend';
}
