import { Inject, Injectable } from '@nestjs/common';
import type { LimitCharge } from '../../../limiter/charges/charge.js';
import { isAddress, labelOf } from '../../../limiter/clients/client.js';
import type { Decision } from '../../../limiter/charges/decision.js';
import type { DecisionObserver, PolicyCounts } from '../../decision-counter.js';
import { kindOf, shortDigestOf } from '../labels.js';
import { LimiterPort } from '../limiter-port.js';
import type { RefusalView } from '../views.js';
import { HandlerChecks } from './handler-checks.js';
import { keyedScopes, keyDigestsOf } from './key-digests.js';
import {
  type ComputedMaximum,
  type ManualLimit,
  OUTCOMES,
  type SharedRefusal,
  type TrafficFigures,
} from './figures.js';
import { describeManualLimit } from './manual-limits.js';
import { MinuteCounts, minuteOf } from './minute-counts.js';
import { type LastCheck, PolicyTraffic, topClientFiguresOf } from './policy-traffic.js';
import { StoreHealth } from './store-health.js';
import type { Tracked } from './top-clients.js';

const MAX_MANUAL_LIMITS = 100;
const ROUTES_PER_MANUAL_LIMIT = 20;
/**
 * How many top clients a process shares in each list. It is three times what the page shows, because a client that is
 * tenth overall can rank lower in each process.
 */
const SHARED_TOP_CLIENTS = 30;
const SHARED_MAXIMA = 200;
const SHARED_REFUSALS = 100;

type PolicyClient = readonly [policy: string, tracked: Tracked<LastCheck>];

/** Records the last hour of traffic in this process. Its memory use is bounded, however many clients there are. */
@Injectable()
export class TrafficRecorder implements DecisionObserver {
  readonly store: StoreHealth;

  /** The traffic of each policy, at the same index as its counts in `DecisionCounter.policies`. */
  private readonly policies: PolicyTraffic[] = [];
  /** The limits that have been used in manual checks, by their scope. */
  private readonly manualLimits = new Map<string, ManualLimit>();
  private readonly requests;
  private readonly manualChecks;
  private readonly withoutStore;
  private minute: number;

  constructor(
    @Inject(LimiterPort) private readonly limiter: LimiterPort,
    @Inject(HandlerChecks) private readonly handlers: HandlerChecks,
  ) {
    const { counts } = limiter;
    this.store = new StoreHealth(limiter);
    this.requests = new MinuteCounts(counts.requests, OUTCOMES);
    this.manualChecks = new MinuteCounts(counts.manualChecks, OUTCOMES);
    this.withoutStore = new MinuteCounts(counts.withoutStore, ['degraded', 'shed']);
    this.minute = minuteOf(limiter.now());
    counts.observers.push(this);
    handlers.onRecount = (counted, outcome) => {
      this.advanceTo(limiter.now());
      this.requests.move(counted, outcome);
    };
  }

  advanceTo(nowMs: number): void {
    if (minuteOf(nowMs) > this.minute) this.catchUp(nowMs);
  }

  observe(counts: PolicyCounts, decision: Decision, index: number, route?: string, address?: string): void {
    if (counts.index >= this.policies.length) this.addNewPolicies();
    const traffic = this.policies[counts.index];
    const charge = decision.charges[index];
    const handler = route === undefined ? this.handlers.currentRoute : undefined;
    traffic.record(decision, index, route ?? handler, address);
    if (typeof charge.policy.maxRequests === 'function') this.noteMaximum(traffic, charge, decision.nowMs);
    // Record the limits that start-up could not list: those of manual checks, and each length of a computed window.
    if (route === undefined || charge.policy.isOneLength) this.noteManualLimit(charge, handler);
  }

  /** Describes the last hour for sharing. Each list in the result is cut to `longestList` items. */
  figures(longestList = Infinity): TrafficFigures {
    const atMs = this.limiter.now();
    this.catchUp(atMs);
    const top = (clients: PolicyClient[]): PolicyClient[] =>
      clients.sort(([, a], [, b]) => b.count - a.count).slice(0, Math.min(SHARED_TOP_CLIENTS, longestList));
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
    const scopes = keyedScopes(this.limiter.declaredLimits, manualLimits).slice(0, longestList);
    return {
      atMs,
      requests: this.requests.history(),
      manualChecks: this.manualChecks.history(),
      withoutStore: this.withoutStore.history(),
      policies: policies.map(({ counts, checks, hasCountedAddress }, index) => ({
        policy: counts.policy,
        checks: checks.history(),
        hasCountedAddress,
        leader: policies[index].leader(),
      })),
      refused: refused.map((each) => topClientFiguresOf(...each)),
      nearLimit: nearLimit.map((each) => topClientFiguresOf(...each)),
      maxima: this.latestMaxima(Math.min(SHARED_MAXIMA, longestList)),
      refusals: this.latestRefusals(Math.min(SHARED_REFUSALS, longestList)),
      keys: keys.map((client) => keyDigestsOf(client, scopes)),
      manualLimits,
    };
  }

  /** Returns the tracked client whose address or fingerprint is `label`, if there is one. */
  clientLabelled(label: string): string | undefined {
    const leaders = this.policies.flatMap(({ majority }) => majority.candidate()?.client ?? []);
    const tracked = this.tracked(allTracked).map(([, { client }]) => client);
    return [...leaders, ...tracked].find((client) => labelOf(client) === label);
  }

  /** Returns the client's latest check under each policy that has refused it or left it near its limit. */
  lastChecksOf(client: string): (readonly [policy: string, last: LastCheck])[] {
    return this.policies.flatMap((traffic) =>
      traffic.lastChecksOf(client).map((last) => [traffic.counts.policy, last] as const),
    );
  }

  refusalsOf(client: string): RefusalView[] {
    return this.policies.flatMap(({ history }) => history.of(client));
  }

  private tracked(pick: (traffic: PolicyTraffic) => Tracked<LastCheck>[]): PolicyClient[] {
    return this.policies.flatMap((traffic) =>
      pick(traffic).map((each) => [traffic.counts.policy, each] as const),
    );
  }

  private latestMaxima(count: number): ComputedMaximum[] {
    return this.tracked(allTracked)
      .flatMap(([policy, { client, detail }]) =>
        detail.computed ? { policy, client, ...detail.computed } : [],
      )
      .sort((a, b) => b.atMs - a.atMs)
      .slice(0, count)
      .map(({ policy, client, maximum, atMs }) => [policy, shortDigestOf({ client }), maximum, atMs]);
  }

  /**
   * Returns up to `count` recent refusals. It takes one client from each policy in turn, so that a flood under one
   * policy does not crowd out the others.
   */
  private latestRefusals(count: number): SharedRefusal[] {
    return this.policies
      .flatMap(({ history }) => history.latest(count).map((runs, turn) => ({ runs, turn })))
      .sort((a, b) => a.turn - b.turn)
      .flatMap(({ runs }) => runs)
      .slice(0, count);
  }

  /**
   * Saves the maximum that a `maxRequests` function has just returned, if the client is tracked and has no override. A
   * look-up can then show it.
   */
  private noteMaximum(traffic: PolicyTraffic, { policy, client, limit }: LimitCharge, atMs: number): void {
    const tracked = traffic.lastChecksOf(client);
    if (tracked.length === 0 || this.limiter.overrides.maximumOf(policy, client) !== undefined) return;
    for (const last of tracked) last.computed = { maximum: limit, atMs };
  }

  private noteManualLimit(charge: LimitCharge, route: string | undefined): void {
    const known = this.manualLimits.get(charge.scope);
    if (!known && this.manualLimits.size >= MAX_MANUAL_LIMITS) return;
    const { kinds = [], routes = [] } = known ?? {};
    const isNewRoute =
      route !== undefined && routes.length < ROUTES_PER_MANUAL_LIMIT && !routes.includes(route);
    if (!isNewRoute && kinds.includes(kindOf(charge))) return;
    this.manualLimits.set(charge.scope, {
      ...describeManualLimit(charge, [...new Set([...kinds, kindOf(charge)])]),
      routes: isNewRoute ? [...routes, route] : routes,
    });
  }

  private addNewPolicies(): void {
    for (const counts of this.limiter.counts.policies.slice(this.policies.length))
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
