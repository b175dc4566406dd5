import { ownCopy } from '../../../core/own-copy.js';

export const MAJORITY_MINUTES = 15;

/** The state of a Boyer-Moore majority vote over the clients of one minute's checks. */
class Vote {
  leader = '';
  lead = 0;
  /** How many checks the leader has made since it took the lead. Its true number may be higher. */
  leaderChecks = 0;
}

/**
 * Finds the client that made most of a policy's recent checks. It needs one comparison for each check, and no table.
 */
export class MajorityClient {
  private current = new Vote();
  /** One vote for each of the last `MAJORITY_MINUTES` minutes, newest first. */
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
      // Copy the leader's name, so that it keeps no larger string of a request in memory. This waits until the minute
      // ends, because the lead can change very often.
      this.current.leader = ownCopy(this.current.leader);
      this.current = new Vote();
      if (this.minutes.unshift(this.current) > MAJORITY_MINUTES) this.minutes.pop();
    }
  }

  /** Returns the client that led the votes for the most checks, and that number of checks, which is a lower bound. */
  candidate(): { client: string; checks: number } | undefined {
    const led = new Map<string, number>();
    for (const { leader, leaderChecks } of this.minutes)
      led.set(leader, (led.get(leader) ?? 0) + leaderChecks);
    const [[client, checks]] = [...led].sort(([, a], [, b]) => b - a);
    return checks > 0 ? { client, checks } : undefined;
  }
}
