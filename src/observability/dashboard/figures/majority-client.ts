import { ownCopy } from '../../../core/own-copy.js';

export const MAJORITY_MINUTES = 15;

/** A majority vote (Boyer and Moore's) on whose one minute's checks were. */
class Vote {
  leader = '';
  lead = 0;
  /** The leader's checks since it took the lead: at most its true number. */
  leaderChecks = 0;
}

/** Finds the client that made most of a policy's recent checks, with one comparison a check and no table. */
export class MajorityClient {
  private current = new Vote();
  /** Newest first. */
  private readonly minutes = [this.current];

  count(client: string): void {
    const vote = this.current;
    if (vote.lead === 0 && client !== vote.leader) {
      vote.leader = client;
      vote.leaderChecks = 0;
    }
    if (client === vote.leader) {
      vote.lead++;
      vote.leaderChecks++;
    } else vote.lead--;
  }

  age(minutesPassed: number): void {
    for (let left = Math.min(minutesPassed, MAJORITY_MINUTES); left > 0; left--) {
      // The lead can change with every other check, so only the last leader is copied.
      this.current.leader = ownCopy(this.current.leader);
      this.current = new Vote();
      if (this.minutes.unshift(this.current) > MAJORITY_MINUTES) this.minutes.pop();
    }
  }

  /** The only client that can have a majority, and the least that it can have made. */
  candidate(): { client: string; checks: number } | undefined {
    const led = new Map<string, number>();
    for (const { leader, leaderChecks } of this.minutes)
      led.set(leader, (led.get(leader) ?? 0) + leaderChecks);
    const [[client, checks]] = [...led].sort(([, a], [, b]) => b - a);
    return checks > 0 ? { client, checks } : undefined;
  }
}
