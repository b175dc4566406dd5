import type { Charge, StoreResult } from '../../../core/store.js';
import type { Batcher } from '../../batcher.js';
import type { Job } from '../job.js';

/** A command's turn in a first-come, first-served `Line`. */
export interface Turn {
  /** Resolves when all earlier turns have ended. */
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
 * Orders the commands on one client's budgets, which share a cluster slot. Commands first announce what they will
 * spend, in order of arrival, and are then sent in the order of their announcements. It exists only while in use.
 */
export class ClientQueue {
  /** How many commands are using this queue. */
  length = 0;
  /** Counts the announcements whose effect `unitsAnnounced` does not fully show, and the changes of the app's clock. */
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

  /** Returns a newly arrived command's turn to announce what it will spend. */
  arrive(): Turn {
    return this.announcing.join();
  }

  /**
   * Records what a job will spend, and returns its turn to be sent. `fitting` lists the charges predicted to fit, if
   * known.
   */
  announce(job: Job, fitting?: readonly Charge[]): Turn {
    if ((!fitting && job.kind !== 'peek') || job.nowMs !== this.lastNowMs) this.unpredictableChanges++;
    this.lastNowMs = job.nowMs;
    for (const charge of fitting ?? (spends(job) ? job.charges : [])) {
      this.unitsByScope.set(charge.scope, this.unitsAnnounced(charge) + charge.cost);
    }
    return this.sending.join();
  }

  /** The total units that commands have so far announced for this charge's budget. */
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
