import { Timers } from '../../core/timers.js';
import type { LimitCharge } from '../charges/charge.js';
import type { Decision } from '../charges/decision.js';
import type { LimiterEvents } from '../reporting/events.js';

/** How often a lease is renewed within its length. With three, it survives one failed renewal. */
const RENEWALS_PER_LEASE = 3;

/** The held places whose leases have the same length, by `leaseId`, and the timer that renews them together. */
interface Group {
  readonly places: Map<number, LimitCharge>;
  timer: NodeJS.Timeout;
}

/** Renews the places that this process holds under `concurrency` limits, for as long as it holds them. */
export class Leases {
  private readonly groups = new Map<number, Group>();
  private readonly timers = new Timers();
  private isClosed = false;

  /** `renew` resolves to whether the place is still held. */
  constructor(
    private readonly renew: (place: LimitCharge) => Promise<boolean>,
    private readonly events: LimiterEvents,
  ) {}

  /** Starts renewing any concurrency places that the decision took, and returns the decision. */
  hold(decision: Decision): Decision {
    const { charges } = decision;
    for (let i = 0; i < charges.length; i++) {
      const { leaseId, windowMs } = charges[i];
      if (leaseId && decision.outcomes[i].lapsesAtMs > 0 && !this.isClosed)
        this.groupOf(windowMs).places.set(leaseId, charges[i]);
    }
    return decision;
  }

  drop({ leaseId, windowMs }: LimitCharge): boolean {
    return leaseId !== undefined && (this.groups.get(windowMs)?.places.delete(leaseId) ?? false);
  }

  /**
   * Stops renewing. It does not release the places, because their work may still be running. They lapse by
   * themselves.
   */
  close(): void {
    this.isClosed = true;
    for (const { timer } of this.groups.values()) clearTimeout(timer);
    this.groups.clear();
  }

  private groupOf(leaseMs: number): Group {
    let group = this.groups.get(leaseMs);
    if (!group) this.groups.set(leaseMs, (group = { places: new Map(), timer: this.schedule(leaseMs, 0) }));
    return group;
  }

  private schedule(leaseMs: number, elapsedMs: number): NodeJS.Timeout {
    return this.timers.after(
      Math.max(0, leaseMs / RENEWALS_PER_LEASE - elapsedMs),
      () => void this.renewAll(leaseMs),
    );
  }

  /**
   * Renews all places with this lease length, and schedules the next renewal. They are sent together, so that
   * the store can batch them.
   */
  private async renewAll(leaseMs: number): Promise<void> {
    const startMs = performance.now();
    const group = this.groups.get(leaseMs)!;
    await Promise.all(
      [...group.places.values()].map(async (place) => {
        // Report a lost lease only if `drop` still finds the place. If it was released during the renewal,
        // nothing was lost.
        if (!(await this.renew(place)) && this.drop(place)) this.events.emit('leaseLost', place);
      }),
    );
    if (group.places.size === 0 || this.isClosed) this.groups.delete(leaseMs);
    else group.timer = this.schedule(leaseMs, performance.now() - startMs);
  }
}
