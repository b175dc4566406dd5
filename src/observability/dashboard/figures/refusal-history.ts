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
 * The latest refusals under one policy, for the 500 to 1,000 clients that it refused last. When the newer
 * generation of clients is full, the older is dropped.
 */
export class RefusalHistory {
  private newer = new Map<string, RefusalView[]>();
  private older = new Map<string, RefusalView[]>();

  /** The limit at `index` in the decision has refused its client. */
  record({ charges, limits, nowMs, authority }: Decision, index: number, route: string | undefined): void {
    const { client, cost } = charges[index];
    const { policy, limit, remaining, used, shadow } = limits[index];
    const outcome: CheckOutcome = shadow ? 'shadowRefused' : authority === 'none' ? 'unavailable' : 'refused';
    const runs = this.newer.get(client) ?? this.promote(client);
    const last = runs.at(0);
    const goesOn = last && last.route === route && last.outcome === outcome && nowMs - last.atMs < MINUTE_MS;
    const count = goesOn ? last.count + 1 : 1;
    // Only a block refuses a cost that there is room for.
    const isBlock = limit > 0 && used + cost <= limit;
    const run = { policy, route, outcome, atMs: nowMs, count, cost, remaining, limit, isBlock };
    if (goesOn) runs[0] = run;
    else if (runs.unshift(run) > RUNS_PER_CLIENT) runs.pop();
  }

  /** Newest first. */
  of(client: string): readonly RefusalView[] {
    return this.newer.get(client) ?? this.older.get(client) ?? [];
  }

  /** The runs of the `count` clients that were refused last, the newest client first. */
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
