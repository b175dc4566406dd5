import { Inject, Injectable } from '@nestjs/common';
import type { LimitCharge } from '../../../limiter/charge.js';
import { isAddress, labelOf } from '../../../limiter/clients/client.js';
import type { Decision } from '../../../limiter/decision.js';
import { DecisionCounter, type DecisionObserver, type PolicyCounts } from '../../decision-counter.js';
import { keyedScopes, keyDigestsOf, shortDigestOf } from './key-digests.js';
import { type ComputedMaximum, type ManualLimit, OUTCOMES, type TrafficFigures } from './figures.js';
import { describeManualLimit } from './manual-limits.js';
import { MinuteCounts, minuteOf } from './minute-counts.js';
import { type LastCheck, PolicyTraffic, sightingOf } from './policy-traffic.js';
import { StoreHealth } from './store-health.js';
import type { Tracked } from './top-clients.js';

const MAX_MANUAL_LIMITS = 100;
/** Three times what the page lists, since a client that is tenth overall can be lower in each process. */
const SHARED_SIGHTINGS = 30;
const SHARED_MAXIMA = 200;

type PolicyClient = readonly [policy: string, tracked: Tracked<LastCheck>];

/** The last hour in this process, in memory that no traffic can grow past a bound. */
@Injectable()
export class TrafficRecorder implements DecisionObserver {
  readonly store: StoreHealth;

  /** In the order of `DecisionCounter.policies`. */
  private readonly policies: PolicyTraffic[] = [];
  /** By scope. */
  private readonly manualLimits = new Map<string, ManualLimit>();
  private readonly requests;
  private readonly manualChecks;
  private readonly withoutStore;
  private minute: number;

  constructor(@Inject(DecisionCounter) private readonly counter: DecisionCounter) {
    this.store = new StoreHealth(counter.limiter);
    this.requests = new MinuteCounts(counter.requests, OUTCOMES);
    this.manualChecks = new MinuteCounts(counter.manualChecks, OUTCOMES);
    this.withoutStore = new MinuteCounts(counter.withoutStore, ['degraded', 'shed']);
    this.minute = minuteOf(counter.limiter.ledger.now());
    counter.observers.push(this);
  }

  advanceTo(nowMs: number): void {
    if (minuteOf(nowMs) > this.minute) this.catchUp(nowMs);
  }

  observe(counts: PolicyCounts, decision: Decision, index: number, route?: string, address?: string): void {
    if (counts.index >= this.policies.length) this.addNewPolicies();
    this.policies[counts.index].record(decision, index, route, address);
    const charge = decision.charges[index];
    // The lengths of a computed window, like the limits of manual checks, are known only once they are used.
    if (route === undefined || charge.policy.isOneLength) this.noteManualLimit(charge);
  }

  /** No list in it is longer than `longestList`. */
  figures(longestList = Infinity): TrafficFigures {
    const { limiter } = this.counter;
    const atMs = limiter.ledger.now();
    this.catchUp(atMs);
    const top = (clients: PolicyClient[]): PolicyClient[] =>
      clients.sort(([, a], [, b]) => b.count - a.count).slice(0, Math.min(SHARED_SIGHTINGS, longestList));
    const policies = this.policies.slice(0, longestList);
    const leaders = policies.map(({ majority }) => majority.candidate());
    const refused = top(this.tracked(({ refused }) => refused.all()));
    const nearLimit = top(
      this.tracked(({ nearLimit, refused }) => nearLimit.all().filter(({ client }) => !refused.get(client))),
    );
    const manualLimits = [...this.manualLimits.values()].slice(0, longestList);
    const listed = [...refused, ...nearLimit].map(([, { client }]) => client);
    const keys = [...new Set([...listed, ...leaders.flatMap((leader) => leader?.client ?? [])])].filter(
      (client) => !isAddress(client),
    );
    const scopes = keyedScopes(limiter, manualLimits).slice(0, longestList);
    return {
      atMs,
      requests: this.requests.history(),
      manualChecks: this.manualChecks.history(),
      withoutStore: this.withoutStore.history(),
      policies: policies.map(({ counts, checks, hasCountedAddress }, index) => ({
        policy: counts.policy,
        checks: checks.history(),
        hasCountedAddress,
        leader: leaders[index] && { ...leaders[index], client: labelOf(leaders[index].client) },
      })),
      refused: refused.map((each) => sightingOf(...each)),
      nearLimit: nearLimit.map((each) => sightingOf(...each)),
      maxima: this.latestMaxima(Math.min(SHARED_MAXIMA, longestList)),
      keys: keys.map((client) => keyDigestsOf(client, scopes)),
      manualLimits,
    };
  }

  /** The tracked client that is shown as `label`. */
  clientLabelled(label: string): string | undefined {
    const leaders = this.policies.flatMap(({ majority }) => majority.candidate()?.client ?? []);
    const tracked = this.tracked(allTracked).map(([, { client }]) => client);
    return [...leaders, ...tracked].find((client) => labelOf(client) === label);
  }

  /** What each policy remembers of a client, if it was refused or near its limit. */
  lastChecksOf(client: string): PolicyClient[] {
    return this.tracked(({ refused, nearLimit }) =>
      [refused.get(client), nearLimit.get(client)].filter((each) => !!each),
    );
  }

  private tracked(pick: (traffic: PolicyTraffic) => Tracked<LastCheck>[]): PolicyClient[] {
    return this.policies.flatMap((traffic) =>
      pick(traffic).map((each) => [traffic.counts.policy, each] as const),
    );
  }

  private latestMaxima(count: number): ComputedMaximum[] {
    return this.tracked(allTracked)
      .filter(([, { detail }]) => detail.isComputed)
      .sort(([, a], [, b]) => b.detail.atMs - a.detail.atMs)
      .slice(0, count)
      .map(([policy, { client, detail }]) => [policy, shortDigestOf({ client }), detail.limit, detail.atMs]);
  }

  private noteManualLimit(charge: LimitCharge): void {
    const kind = isAddress(charge.client) ? 'address' : 'key';
    const known = this.manualLimits.get(charge.scope);
    if (known ? known.kinds.includes(kind) : this.manualLimits.size >= MAX_MANUAL_LIMITS) return;
    this.manualLimits.set(charge.scope, describeManualLimit(charge, [...(known?.kinds ?? []), kind]));
  }

  private addNewPolicies(): void {
    for (const counts of this.counter.policies.slice(this.policies.length))
      this.policies.push(new PolicyTraffic(counts));
  }

  private catchUp(nowMs: number): void {
    const from = this.minute;
    this.minute = Math.max(from, minuteOf(nowMs));
    this.addNewPolicies();
    for (const counts of [this.requests, this.manualChecks, this.withoutStore])
      counts.catchUp(this.minute - from);
    this.store.age(this.minute - from);
    for (const policy of this.policies) policy.catchUp(from, this.minute);
  }
}

function allTracked({ refused, nearLimit }: PolicyTraffic): Tracked<LastCheck>[] {
  return [...refused.all(), ...nearLimit.all()];
}
