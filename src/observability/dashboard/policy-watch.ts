import { ownCopy } from '../../core/own-copy.js';
import type { PolicyCounts } from '../tally.js';
import { SLOTS, TopClients } from './top-clients.js';

export const HOUR_MINUTES = 60;
const SLOT_MINUTES = HOUR_MINUTES / SLOTS;
/** One budget is said to take most traffic if it has over half of this many minutes, and enough requests. */
const CROWDING_MINUTES = 15;
const CROWDING_MIN_REQUESTS = 50;

const SERIES = ['allowed', 'refused', 'shadowRefused'] as const;
type Counts = Record<(typeof SERIES)[number], number>;

/** A count for each minute of the last hour, oldest first. */
export type Series = Record<keyof Counts, number[]>;

/** One minute's requests, and a majority vote (Boyer and Moore's) on whose they were. */
class Minute implements Counts {
  allowed = 0;
  refused = 0;
  shadowRefused = 0;
  leader = '';
  lead = 0;
  /** The leader's requests since it took the lead: at most its true number. */
  leaderRequests = 0;
}

/** The last hour of one policy in this process. */
export class PolicyWatch {
  readonly refused = new TopClients();
  readonly nearLimit = new TopClients();

  private current = new Minute();
  private readonly minutes = [this.current];
  /** The tally at the last `catchUp`. */
  private readonly seen: Counts = { allowed: 0, refused: 0, shadowRefused: 0 };
  private minutesPassed = 0;

  constructor(readonly counts: PolicyCounts) {}

  /** Runs on every request, so it takes one comparison and no table. */
  vote(client: string): void {
    const minute = this.current;
    if (minute.lead === 0 && client !== minute.leader) {
      minute.leader = client;
      minute.leaderRequests = 0;
    }
    if (client === minute.leader) {
      minute.lead++;
      minute.leaderRequests++;
    } else minute.lead--;
  }

  /** Puts what the tally has gained into the current minute, and then lets some minutes pass. */
  catchUp(minutes: number): void {
    for (const name of SERIES) {
      this.current[name] += this.counts[name] - this.seen[name];
      this.seen[name] = this.counts[name];
    }
    for (let left = Math.min(minutes, HOUR_MINUTES); left > 0; left--) {
      // The lead can change with every other request, so only the last leader is copied.
      this.current.leader = ownCopy(this.current.leader);
      this.current = new Minute();
      if (this.minutes.push(this.current) > HOUR_MINUTES) this.minutes.shift();
      if (++this.minutesPassed % SLOT_MINUTES !== 0) continue;
      this.refused.age();
      this.nearLimit.age();
    }
  }

  series(): Series {
    const before = new Array<number>(HOUR_MINUTES - this.minutes.length).fill(0);
    const of = (name: keyof Counts): number[] => [...before, ...this.minutes.map((minute) => minute[name])];
    return { allowed: of('allowed'), refused: of('refused'), shadowRefused: of('shadowRefused') };
  }

  /** The client with most of the recent requests, if there is one, and the least that its share can be. */
  crowding(): { client: string; share: number } | undefined {
    const led = new Map<string, number>();
    let total = 0;
    for (const minute of this.minutes.slice(-CROWDING_MINUTES)) {
      led.set(minute.leader, (led.get(minute.leader) ?? 0) + minute.leaderRequests);
      total += minute.allowed + minute.refused + minute.shadowRefused;
    }
    const most = [...led].find(([, requests]) => requests > total / 2);
    return most && total >= CROWDING_MIN_REQUESTS ? { client: most[0], share: most[1] / total } : undefined;
  }
}
