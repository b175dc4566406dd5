import { clientDigest } from '../../core/digest.js';
import { RateLimitConfigError } from '../../core/errors.js';
import { toMs } from '../../core/options.js';
import { assertMaximumSuits, type Limit, nearestMaximum } from '../../core/policy.js';
import type { RecordStore } from '../../core/records.js';
import { labelUnder, type PolicyClient } from '../clients/labels.js';
import type { LimiterEvents } from '../reporting/events.js';
import type { Ledger } from '../ledger/ledger.js';
import type { StoreOffer } from '../ledger/offer.js';
import { OverrideRecords } from './override-records.js';
import type { Override, RateLimitOverrideOptions } from './override.js';

const MAX_OVERRIDES = 10_000;

/**
 * The client that an override applies to: a digest to match it by, and a label to show. The label reveals the
 * client's key only if the policy has `showKeys`.
 */
export interface OverrideTarget {
  readonly digest: string;
  readonly label: string;
}

export function targetOf(owner: PolicyClient): OverrideTarget {
  return { digest: clientDigest(owner), label: labelUnder(owner) };
}

/**
 * Holds the overrides, which replace a policy's maximum at run time. Every process keeps all of them in memory,
 * so a check needs no store call to find one.
 */
export class Overrides {
  /** The overrides by policy name, and then by the client's digest. The key null holds the one for every client. */
  private byPolicy = new Map<string, Map<string | null, Override>>();
  private readonly records: OverrideRecords | undefined;
  /** How many overrides are being written to the store. They count towards `MAX_OVERRIDES` too. */
  private adding = 0;

  constructor(
    private readonly ledger: Ledger,
    records: RecordStore | undefined,
    private readonly offer: StoreOffer,
    private readonly events: LimiterEvents,
  ) {
    this.records =
      records &&
      new OverrideRecords(
        records,
        () => ledger.outage !== undefined,
        events,
        (all) => this.replaceAll(all),
      );
  }

  async open(): Promise<void> {
    await this.records?.poll();
  }

  close(): void {
    this.records?.close();
  }

  /**
   * Returns the overridden maximum for this client, or else the one for all clients of the policy, or else
   * undefined.
   */
  maximumOf(limit: Limit, client: string): number | undefined {
    const overrides = this.byPolicy.size === 0 ? undefined : this.byPolicy.get(limit.name);
    if (!overrides) return undefined;
    const forAll = overrides.get(null);
    const own = overrides.size > (forAll ? 1 : 0) ? overrides.get(clientDigest({ client })) : undefined;
    const override = [own, forAll].find((each) => each && this.isInForce(each));
    // Cap the maximum for this limit's strategy, which may differ from the one that the override was validated for.
    return override && nearestMaximum(limit, override.maxRequests);
  }

  /** The overrides that have not expired, as this process last read them. */
  get all(): Override[] {
    return [...this.byPolicy.values()].flatMap((overrides) =>
      [...overrides.values()].filter((each) => this.isInForce(each)),
    );
  }

  /**
   * Finds the policy's override whose `client` label equals `client`, and returns its target. Returns null if
   * that override is for every client, and undefined if there is none.
   */
  targetListedAs(policy: string, client: unknown): OverrideTarget | null | undefined {
    const overrides = [...(this.byPolicy.get(policy)?.values() ?? [])];
    const listed = overrides.find((override) => override.client === client);
    return listed && (listed.digest === null ? null : { digest: listed.digest, label: listed.client! });
  }

  async list(): Promise<Override[]> {
    await this.records?.refresh();
    return this.all;
  }

  /**
   * Sets an override for `target`, or for every client if that is null. It rejects if the store does not
   * confirm the write. A `CommandSkippedError` means that the write certainly had no effect.
   */
  async set(
    limit: Limit,
    target: OverrideTarget | null,
    options: RateLimitOverrideOptions,
    location: string,
  ): Promise<void> {
    const { maxRequests, seconds, reason } = options;
    this.assertStoreHasRecords(location);
    assertMaximumSuits(limit, maxRequests, location);
    if (maxRequests === Infinity) this.offer.require('usage', `an override of Infinity in ${location}`);
    const override: Override = {
      policy: limit.name,
      digest: target?.digest ?? null,
      client: target?.label ?? null,
      maxRequests,
      expiresAtMs: seconds && this.ledger.now() + toMs(seconds),
      reason,
    };
    this.assertRoomFor(override, location);
    this.adding++;
    await Promise.resolve(this.records?.put(override)).finally(() => this.adding--);
    this.add(override);
    this.events.emit('overridden');
    const terms =
      (seconds ? ` for ${seconds} s` : '') + (reason ? `, because ${JSON.stringify(reason)}` : '');
    this.events.emit(
      'notice',
      `Override: ${describe(limit.name, target)} now allows ${maxRequests}${terms}.`,
    );
  }

  async clear(policy: string, target: OverrideTarget | null, location: string): Promise<void> {
    this.assertStoreHasRecords(location);
    const digest = target?.digest ?? null;
    await this.records?.remove({ policy, digest });
    const overrides = this.byPolicy.get(policy);
    overrides?.delete(digest);
    if (overrides?.size === 0) this.byPolicy.delete(policy);
    this.events.emit('overridden');
    this.events.emit('notice', `Override cleared: ${describe(policy, target)}.`);
  }

  private isInForce({ expiresAtMs }: Override): boolean {
    return expiresAtMs === undefined || this.ledger.now() < expiresAtMs;
  }

  private add(override: Override): void {
    const overrides = this.byPolicy.get(override.policy) ?? new Map<string | null, Override>();
    this.byPolicy.set(override.policy, overrides.set(override.digest, override));
  }

  private replaceAll(overrides: readonly Override[]): void {
    this.byPolicy = new Map();
    for (const override of overrides) if (this.isInForce(override)) this.add(override);
    this.events.emit('overridden');
  }

  private assertStoreHasRecords(location: string): void {
    if (this.ledger.isShared && !this.records) throw this.offer.lackOf('records', `overrides in ${location}`);
  }

  private assertRoomFor({ policy, digest }: Override, location: string): void {
    const isFull = (): boolean =>
      [...this.byPolicy.values()].reduce((count, { size }) => count + size, this.adding) >= MAX_OVERRIDES;
    if (isFull()) this.replaceAll(this.all);
    if (!isFull() || this.byPolicy.get(policy)?.has(digest)) return;
    throw new RateLimitConfigError(
      `There are already ${MAX_OVERRIDES} overrides in ${location}. Clear some, or compute the maximum with a function.`,
    );
  }
}

function describe(policy: string, target: OverrideTarget | null): string {
  return `policy ${JSON.stringify(policy)} for ${target?.label ?? 'every client'}`;
}
