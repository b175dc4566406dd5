import type { Charge, StoreResult } from '../../../core/store.js';
import type { Batcher } from '../../batcher.js';
import type { Job } from '../job.js';

/** A command's place in a line. */
export interface Turn {
  /** Resolves when all who came earlier have ended their turns. */
  readonly begun: Promise<unknown>;
  readonly end: () => void;
}

class Line {
  private lastEnded: Promise<unknown> = Promise.resolve();

  join(): Turn {
    const begun = this.lastEnded;
    let end!: () => void;
    const ended = new Promise<void>((resolve) => (end = resolve));
    this.lastEnded = begun.then(() => ended);
    return { begun, end };
  }
}

/**
 * The way to one client's budgets, which share a slot. It exists while commands are using it. They announce
 * what they will do in the order that they came, and are sent in the order that they announced it.
 */
export class ClientQueue {
  /** The commands that are using it. */
  length = 0;
  /** Rises with each announcement whose effect `unitsAnnounced` does not fully tell, and when the time moves. */
  unpredictableChanges = 0;
  private lastNowMs: number | undefined;
  private readonly unitsByScope = new Map<string, number>();
  private readonly announcing = new Line();
  private readonly sending = new Line();

  constructor(
    readonly hashTag: string,
    /** The node that held the slot when the queue was made. */
    readonly node: string,
    private readonly batcher: Batcher<Job>,
  ) {}

  /** Gives a command its turn to announce. */
  arrive(): Turn {
    return this.announcing.join();
  }

  /** Gives a job its turn to be sent. `fitting` lists the charges that it should spend, where that is known. */
  announce(job: Job, fitting?: readonly Charge[]): Turn {
    if ((!fitting && job.kind !== 'peek') || job.nowMs !== this.lastNowMs) this.unpredictableChanges++;
    this.lastNowMs = job.nowMs;
    for (const charge of fitting ?? (spends(job) ? job.charges : [])) {
      this.unitsByScope.set(charge.scope, this.unitsAnnounced(charge) + charge.cost);
    }
    return this.sending.join();
  }

  /** The units that commands have so far said they would spend on a charge's budget. */
  unitsAnnounced({ scope }: Charge): number {
    return this.unitsByScope.get(scope) ?? 0;
  }

  async send(job: Job, turn: Turn = this.announce(job)): Promise<StoreResult> {
    await turn.begun;
    turn.end();
    return this.batcher.submit(job);
  }
}

export function spends({ kind }: Job): boolean {
  return kind === 'consume' || kind === 'spend';
}
