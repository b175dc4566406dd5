import { isAddress, labelOf } from '../../../limiter/clients/client.js';
import { labelUnder } from '../../../limiter/clients/labels.js';
import type { Decision } from '../../../limiter/charges/decision.js';
import { isNearLimit, type PolicyCounts } from '../../decision-counter.js';
import type { AddressCount, CheckOutcome } from '../views.js';
import { topAddresses } from './add-up.js';
import { OUTCOMES, type PolicyFigures, type TopClientFigures } from './figures.js';
import { MajorityClient } from './majority-client.js';
import { MinuteCounts } from './minute-counts.js';
import { RefusalHistory } from './refusal-history.js';
import { slotOf, TopClients, type Tracked } from './top-clients.js';

const TRACKED_CLIENTS = 500;
const TRACKED_ADDRESSES = 16;

/** The details of a tracked client's latest refused or near-limit check. */
export class LastCheck {
  limit = 0;
  /** What `maxRequests` last returned, if it is a function. An override's maximum is never kept here. */
  computed: { readonly maximum: number; readonly atMs: number } | undefined = undefined;
  /** The client's readable key, if the policy has `showKeys`. */
  shown: string | undefined = undefined;
  shadow = false;
  remaining = 0;
  route: string | undefined = undefined;
  atMs = 0;
  /** For a client that is a key, the addresses from which its refused requests came. */
  addresses: TopClients<undefined> | undefined = undefined;
}

/** The traffic of one policy in this process over the last hour. */
export class PolicyTraffic {
  readonly checks: MinuteCounts<CheckOutcome>;
  readonly majority = new MajorityClient();
  readonly refused = new TopClients(TRACKED_CLIENTS, () => new LastCheck());
  readonly nearLimit = new TopClients(TRACKED_CLIENTS, () => new LastCheck());
  readonly history = new RefusalHistory();
  hasCountedAddress = false;
  /** Stays true while every limit recorded under this policy's name has `showKeys`. */
  private showKeys = true;

  constructor(readonly counts: PolicyCounts) {
    this.checks = new MinuteCounts(counts, OUTCOMES);
  }

  record(decision: Decision, index: number, route: string | undefined, address: string | undefined): void {
    const charge = decision.charges[index];
    const { client, policy } = charge;
    const status = decision.limits[index];
    if (!status.allowed) this.history.record(decision, index, route);
    // Stop here for a 503 in an outage, because that decision does not know how much the client has used.
    if (decision.authority === 'none') return;
    this.showKeys &&= policy.showKeys;
    this.majority.count(client);
    this.hasCountedAddress ||= isAddress(client);
    if (status.allowed && !isNearLimit(status)) return;

    const last = (status.allowed ? this.nearLimit : this.refused).count(client);
    last.limit = status.limit;
    if (policy.showKeys) last.shown ??= labelUnder(charge);
    last.shadow = policy.shadow;
    last.remaining = status.remaining;
    last.route = route;
    last.atMs = decision.nowMs;
    if (!status.allowed && address !== undefined && !isAddress(client))
      (last.addresses ??= new TopClients(TRACKED_ADDRESSES, () => undefined)).count(address);
  }

  /** Returns the label of the only client that may have made over half of the recent checks, with its count. */
  leader(): PolicyFigures['leader'] {
    const leader = this.majority.candidate();
    return leader && { ...leader, client: labelUnder({ ...leader, policy: { showKeys: this.showKeys } }) };
  }

  /** Returns the client's entries in the `refused` and `nearLimit` tables, if it is in them. */
  lastChecksOf(client: string): LastCheck[] {
    return [this.refused.get(client), this.nearLimit.get(client)].flatMap((each) => each?.detail ?? []);
  }

  /** Adds the checks counted since the last call to the minute `from`, and then ages all figures to the minute `to`. */
  catchUp(from: number, to: number): void {
    this.checks.catchUp(to - from);
    this.majority.age(to - from);
    const slotsPassed = slotOf(to) - slotOf(from);
    if (slotsPassed === 0) return;
    this.refused.age(slotsPassed);
    this.nearLimit.age(slotsPassed);
    for (const { detail } of this.refused.all()) detail.addresses?.age(slotsPassed);
  }
}

export function topClientFiguresOf(
  policy: string,
  { client, slots, detail }: Tracked<LastCheck>,
): TopClientFigures {
  const { limit, shadow, remaining, route, atMs } = detail;
  return {
    client: detail.shown ?? labelOf(client),
    policy,
    limit,
    shadow,
    remaining,
    route,
    atMs,
    slots,
    addresses: addressesOf(detail),
  };
}

export function addressesOf({ addresses }: LastCheck): AddressCount[] {
  const counted = addresses?.all().map(({ client, count }) => ({ address: client, count }));
  return topAddresses([{ addresses: counted ?? [] }]);
}
