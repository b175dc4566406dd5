import { hostname } from 'node:os';
import { Inject, Injectable, type OnApplicationShutdown } from '@nestjs/common';
import type { LimitStatus } from '../../core/decision.js';
import { addressIn, isPrivateAddress } from '../../limiter/clients/address.js';
import type { LimitCharge } from '../../limiter/charge.js';
import { clientOfAddress, labelOf } from '../../limiter/clients/client.js';
import { isNearLimit, type PolicyCounts, Tally } from '../tally.js';
import { PolicyWatch, type Series } from './policy-watch.js';
import { type StoreView, StoreWatch } from './store-watch.js';
import type { Sighting } from './top-clients.js';

const MINUTE_MS = 60_000;
const CATCH_UP_INTERVAL_MS = 1000;
const LISTED_CLIENTS = 10;
const MAX_MANUAL_LIMITS = 100;

/** What the page polls for. A client is always its label, never its key. */
export interface Overview {
  readonly nowMs: number;
  readonly process: string;
  readonly enabled: boolean;
  readonly store: StoreView & { readonly maxKeys: number };
  readonly policies: readonly (Series & { readonly policy: string })[];
  readonly refused: readonly ClientView[];
  readonly nearLimit: readonly ClientView[];
  readonly crowded: readonly Crowding[];
}

interface ClientView extends Omit<Sighting, 'charge'> {
  readonly client: string;
  readonly policy: string;
  readonly limit: number;
  readonly shadow: boolean;
}

interface Crowding {
  readonly policy: string;
  readonly client: string;
  readonly share: number;
  readonly kind: 'key' | 'privateAddress' | 'publicAddress';
}

/** The last hour in this process, in memory that no traffic can grow past a bound. */
@Injectable()
export class Traffic implements OnApplicationShutdown {
  /** A charge under each limit that a manual check has used, by scope. Nothing else knows of unnamed ones. */
  readonly manualCharges = new Map<string, LimitCharge>();

  /** In the order of `Tally.policies`. */
  private readonly watches: PolicyWatch[] = [];
  private readonly store: StoreWatch;
  private readonly timer: NodeJS.Timeout;
  private minute: number;

  constructor(@Inject(Tally) private readonly tally: Tally) {
    this.store = new StoreWatch(tally.limiter);
    this.minute = Math.floor(tally.limiter.now() / MINUTE_MS);
    this.timer = setInterval(() => this.catchUp(), CATCH_UP_INTERVAL_MS).unref();
    tally.observers.push(this.observe.bind(this));
  }

  onApplicationShutdown(): void {
    clearInterval(this.timer);
  }

  overview(): Overview {
    this.catchUp();
    const { watches } = this;
    const { limiter, settings } = this.tally;
    return {
      nowMs: limiter.now(),
      process: `${hostname()}, pid ${process.pid}`,
      enabled: settings.enabled,
      store: { ...this.store.view(), maxKeys: settings.maxKeys },
      policies: watches.map((watch) => ({ policy: watch.counts.policy, ...watch.series() })),
      refused: leaders(watches.flatMap(({ refused }) => refused.all())),
      nearLimit: leaders(
        watches.flatMap(({ nearLimit, refused }) =>
          nearLimit.all().filter(({ charge }) => !refused.get(charge.client)),
        ),
      ),
      crowded: watches.flatMap((watch) => crowdingOf(watch) ?? []),
    };
  }

  /** The tracked client that is shown as `label`. */
  clientLabelled(label: string): string | undefined {
    for (const watch of this.watches) {
      const sightings = [...watch.refused.all(), ...watch.nearLimit.all()];
      const clients = [watch.crowding()?.client, ...sightings.map(({ charge }) => charge.client)];
      const found = clients.find((client) => client !== undefined && labelOf(client) === label);
      if (found !== undefined) return found;
    }
    return undefined;
  }

  /** The maximum that a tracked client last had under a policy. */
  maximumOf(client: string, policy: string): number | undefined {
    const watch = this.watches.find(({ counts }) => counts.policy === policy);
    const sightings = [watch?.refused.get(client), watch?.nearLimit.get(client)].filter((each) => !!each);
    return sightings.sort((a, b) => b.atMs - a.atMs).at(0)?.charge.limit;
  }

  private observe(
    counts: PolicyCounts,
    charge: LimitCharge,
    status: LimitStatus,
    route: string | undefined,
  ): void {
    if (counts.index >= this.watches.length) this.watchNewPolicies();
    const watch = this.watches[counts.index];
    watch.vote(charge.client);
    if (!status.allowed || isNearLimit(status)) {
      const list = status.allowed ? watch.nearLimit : watch.refused;
      list.record(charge, status.remaining, route, this.tally.limiter.now());
    }
    if (
      route === undefined &&
      this.manualCharges.size < MAX_MANUAL_LIMITS &&
      !this.manualCharges.has(charge.scope)
    )
      this.manualCharges.set(charge.scope, { ...charge, client: '' });
  }

  private watchNewPolicies(): void {
    for (const counts of this.tally.policies.slice(this.watches.length))
      this.watches.push(new PolicyWatch(counts));
  }

  private catchUp(): void {
    const passed = Math.max(0, Math.floor(this.tally.limiter.now() / MINUTE_MS) - this.minute);
    this.minute += passed;
    this.watchNewPolicies();
    for (const watch of this.watches) watch.catchUp(passed);
    if (passed > 0) this.store.nextMinute();
  }
}

function leaders(sightings: Sighting[]): ClientView[] {
  return sightings
    .sort((a, b) => b.count - a.count)
    .slice(0, LISTED_CLIENTS)
    .map(({ charge: { client, policy, limit, shadow }, count, remaining, route, atMs }) => {
      return { client: labelOf(client), policy: policy.name, limit, shadow, count, remaining, route, atMs };
    });
}

function crowdingOf(watch: PolicyWatch): Crowding | undefined {
  const crowding = watch.crowding();
  if (!crowding) return undefined;
  const client = labelOf(crowding.client);
  // A peer on a Unix socket has no address.
  const address = addressIn(client);
  const addressKind = !address || isPrivateAddress(address) ? 'privateAddress' : 'publicAddress';
  const kind = crowding.client === clientOfAddress(client) ? addressKind : 'key';
  return { policy: watch.counts.policy, client, share: crowding.share, kind };
}
