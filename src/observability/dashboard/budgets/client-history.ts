// Finds a client's recent history in this process's own records and in the figures that the others have published.
import { topAddresses } from '../figures/add-up.js';
import { addressesOf } from '../figures/policy-traffic.js';
import { REFUSALS_KEPT_MS } from '../figures/refusal-history.js';
import type { AllFigures } from '../figures/shared-figures.js';
import type { TrafficRecorder } from '../figures/traffic-recorder.js';
import { shortDigestIn } from '../labels.js';
import type { AddressCount, RefusalView } from '../views.js';
import type { Owner } from './subjects.js';

export class ClientHistory {
  constructor(
    private readonly own: TrafficRecorder,
    private readonly figures: AllFigures,
  ) {}

  /** Returns what the `maxRequests` function of the policy `name` last returned for this client, in any process. */
  maximumOf({ client, digest }: Owner, name: string): number | undefined {
    const own = this.own
      .lastChecksOf(client)
      .flatMap(([policy, { computed }]) => (policy === name && computed ? computed : []));
    const published = this.figures.traffic
      .flatMap(({ maxima }) => maxima)
      .flatMap(([policy, start, maximum, atMs]) =>
        policy === name && digest.startsWith(start) ? { maximum: maximum ?? Infinity, atMs } : [],
      );
    return [...own, ...published].sort(newestFirst).at(0)?.maximum;
  }

  /** Returns the client's recent refusals under the policy `name` in all processes, newest first. */
  refusalsOf({ client, digest }: Owner, name: string): RefusalView[] {
    const [{ atMs: nowMs }, ...others] = this.figures.traffic;
    const published = others
      .flatMap(({ refusals = [] }) => refusals)
      .flatMap(({ client: start, ...refusal }) => (digest.startsWith(start) ? refusal : []));
    return [...this.own.refusalsOf(client), ...published]
      .filter(({ policy, atMs }) => policy === name && nowMs - atMs < REFUSALS_KEPT_MS)
      .sort(newestFirst);
  }

  /** Returns the addresses from which the refused requests of these clients most often came. */
  addressesBehind(owners: readonly Owner[]): AddressCount[] {
    const published = this.figures.traffic.slice(1).flatMap(({ refused }) => refused);
    return topAddresses(
      owners.flatMap(({ client, digest }) => [
        ...this.own.lastChecksOf(client).map(([, last]) => ({ addresses: addressesOf(last) })),
        ...published.filter((topClient) => digest.startsWith(shortDigestIn(topClient.client))),
      ]),
    );
  }
}

export function newestFirst(a: { atMs: number }, b: { atMs: number }): number {
  return b.atMs - a.atMs;
}
