import { ownCopy } from '../../../core/own-copy.js';
import type { Decision } from '../../../limiter/charges/decision.js';
import { shortDigestOf } from '../labels.js';
import type { CheckOutcome, RefusalView } from '../views.js';
import type { SharedRefusal } from './figures.js';
import { MINUTE_MS } from './minute-counts.js';

const CLIENTS_PER_GENERATION = 500;
const RUNS_PER_CLIENT = 5;
export const REFUSALS_KEPT_MS = 7 * 24 * 60 * MINUTE_MS;

/**
 * Keeps the latest refusals of the last 500 to 1,000 clients that one policy refused. Clients go into `newer`. When
 * that is full it replaces `older`, whose clients are dropped.
 */
export class RefusalHistory {
  private newer = new Map<string, RefusalView[]>();
  private older = new Map<string, RefusalView[]>();

  /**
   * Records that the limit at `index` refused its client. Like refusals less than a minute apart merge into one run.
   */
  record({ charges, limits, nowMs, authority }: Decision, index: number, route: string | undefined): void {
    const { client, cost } = charges[index];
    const { policy, limit, remaining, used, shadow } = limits[index];
    const outcome: CheckOutcome = shadow ? 'shadowRefused' : authority === 'none' ? 'unavailable' : 'refused';
    const runs = this.newer.get(client) ?? this.promote(client);
    const last = runs.at(0);
    const goesOn = last && last.route === route && last.outcome === outcome && nowMs - last.atMs < MINUTE_MS;
    const count = goesOn ? last.count + 1 : 1;
    // If the cost would have fitted the budget, a block must have caused the refusal.
    const isBlock = limit > 0 && used + cost <= limit;
    const run = { policy, route, outcome, atMs: nowMs, count, cost, remaining, limit, isBlock };
    if (goesOn) runs[0] = run;
    else if (runs.unshift(run) > RUNS_PER_CLIENT) runs.pop();
  }

  /** Returns the client's runs of refusals, newest first. */
  of(client: string): readonly RefusalView[] {
    return this.newer.get(client) ?? this.older.get(client) ?? [];
  }

  /** Returns the runs of refusals of the `count` most recently refused clients, newest client first. */
  latest(count: number): SharedRefusal[][] {
    return [...this.newer, ...this.older]
      .sort(([, a], [, b]) => b[0].atMs - a[0].atMs)
      .slice(0, count)
      .map(([client, runs]) => {
        const digest = shortDigestOf({ client });
        return runs.map((run) => ({ ...run, client: digest }));
      });
  }

  private promote(client: string): RefusalView[] {
    const runs = this.older.get(client) ?? [];
    this.older.delete(client);
    if (this.newer.size >= CLIENTS_PER_GENERATION) [this.older, this.newer] = [this.newer, new Map()];
    this.newer.set(ownCopy(client), runs);
    return runs;
  }
}
