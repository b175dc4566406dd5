import { Timers } from '../../core/timers.js';
import type { LimitCharge } from '../charges/charge.js';
import type { Decision } from '../charges/decision.js';
import type { LimiterEvents } from '../reporting/events.js';

/** So that a lease outlives one renewal that fails. */
const RENEWALS_PER_LEASE = 3;

/** The places whose leases have one length, by `leaseId`. */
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

  /** Holds the places that a decision took, if any. */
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

  /** The work may still be running, so its places are left to lapse. */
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

  /** All are sent at once, so that the store takes them in one batch. */
  private async renewAll(leaseMs: number): Promise<void> {
    const startMs = performance.now();
    const group = this.groups.get(leaseMs)!;
    await Promise.all(
      [...group.places.values()].map(async (place) => {
        // One that was given back meanwhile is gone from the store, and not lost.
        if (!(await this.renew(place)) && this.drop(place)) this.events.emit('leaseLost', place);
      }),
    );
    if (group.places.size === 0 || this.isClosed) this.groups.delete(leaseMs);
    else group.timer = this.schedule(leaseMs, performance.now() - startMs);
  }
}
