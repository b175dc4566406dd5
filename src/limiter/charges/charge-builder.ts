import { randomInt } from 'node:crypto';
import { type Anchor, type Calendar, loadCalendar } from '../../core/calendar.js';
import { describeError, RateLimitConfigError } from '../../core/errors.js';
import { parseOption, type Parser } from '../../core/options.js';
import { assertMaximumSuits, hasComputedWindow, type Limit, type PolicyFields } from '../../core/policy.js';
import { takesPlace } from '../../core/strategy.js';
import { createCharge, type LimitCharge } from './charge.js';
import { clientOfAddress, clientOfKey, keyOf } from '../clients/client.js';
import { isByIp, rememberAddress } from '../clients/key-functions.js';
import { looksLikeMilliseconds, misreadSettings } from '../mistakes/misread-settings.js';
import type { Mistakes } from '../mistakes/mistakes.js';
import { unusableKey } from '../mistakes/unusable-keys.js';
import type { Overrides } from '../overrides/overrides.js';
import { ANCHOR, isImplausibleTime } from '../policies/anchors.js';
import { withWindow } from '../policies/computed-windows.js';
import { COST, MAXIMUM, TIME_ZONE, WINDOW_SECONDS } from '../policies/policy-parsers.js';
import { Schedule } from './schedule.js';
import type { StoreOffer } from '../ledger/offer.js';

/** Who a check is for. A limit's `keyFunction` may later replace `client` and `key` for that limit. */
export interface Caller {
  /** The string that identifies the client in a store, from `clientOfKey` or `clientOfAddress`. */
  readonly client: string;
  /** The client's key if a manual check gave one, and otherwise its address. */
  readonly key: string | number;
  /** The client's IP address, or for IPv6 its prefix. Undefined if a manual check was given only a key. */
  readonly address: string | undefined;
  /** Whether the check has a request in `req`. If it has none, `keyFunction` and `skip` are not called. */
  readonly isRequest: boolean;
  readonly req: unknown;
}

export function callerOfKey(key: string | number): Caller {
  return { client: clientOfKey(key), key, address: undefined, isRequest: false, req: undefined };
}

export function callerOfAddress(address: string): Caller {
  return { client: clientOfAddress(address), key: address, address, isRequest: false, req: undefined };
}

export function callerOfRequest(req: unknown, address: string): Caller {
  return { client: clientOfAddress(address), key: address, address, isRequest: true, req };
}

const MAX_LEASE_ID = 2 ** 48 - 1;

/**
 * Builds the charges for a caller under a list of limits. The guard, manual checks and the dashboard all use
 * it.
 */
export class ChargeBuilder {
  private calendar: Calendar | undefined;
  private loading: Promise<Calendar> | undefined;
  /** The cached `Schedule` of each limit whose `timeZone` and `anchor` are not functions. */
  private readonly schedules = new WeakMap<Limit, Schedule>();

  constructor(
    private readonly overrides: Overrides,
    private readonly offer: StoreOffer,
    private readonly mistakes: Mistakes,
    private readonly now: () => number,
  ) {}

  /**
   * Loads the calendar if any of these limits has a `period`, so that later checks need not wait for the
   * import.
   */
  async prepare(limits: readonly Limit[]): Promise<void> {
    if (limits.some(({ period }) => period)) this.calendar ??= await (this.loading ??= loadCalendar());
  }

  /**
   * Builds a charge for each limit that does not skip the caller. It returns a promise only if one of the app's
   * functions has to run, or the calendar is not loaded yet.
   */
  forCheck(
    limits: readonly Limit[],
    caller: Caller,
    context?: unknown,
    cost?: number,
  ): LimitCharge[] | Promise<LimitCharge[]> {
    const charges = new Array<LimitCharge>(limits.length);
    for (let i = 0; i < limits.length; i++) {
      const limit = limits[i];
      if (!this.isConstant(limit, caller)) return this.computeAll(limits, caller, context, cost);
      const maximum = this.overrides.maximumOf(limit, caller.client) ?? limit.maxRequests;
      charges[i] = this.build(limit, caller, maximum, cost ?? limit.cost);
    }
    return charges;
  }

  /**
   * Builds charges that identify the caller's budgets, for a reset, block or unblock. Those commands need no
   * maximum, so it is computed only for a limit whose scope includes it.
   */
  forAdjustment(limits: readonly Limit[], caller: Caller): Promise<LimitCharge[]> {
    return Promise.all(
      limits.map(async (declared) => {
        if (hasComputedWindow(declared) && !caller.isRequest) throw windowUnknown(declared);
        const limit = await this.withWindowFor(declared, caller);
        const owner = await this.ownerOf(limit, caller);
        const maximum = limit.scopedByMaximum ? await this.computeMaximum(limit, owner, undefined) : 0;
        return this.forBudget(limit, owner, maximum, 0);
      }),
    );
  }

  /** Builds a charge from a given maximum and cost, without calling any of the policy's functions. */
  async forBudget(
    limit: Limit,
    owner: Pick<Caller, 'client' | 'key'>,
    maximum: number,
    cost: number,
  ): Promise<LimitCharge> {
    await this.prepare([limit]);
    return this.build(limit, owner, maximum, cost);
  }

  /**
   * Calls the limit's `windowSeconds` function, if it has one, and returns the limit with that window as a
   * constant.
   */
  async withWindowFor(limit: Limit, caller: Caller, context?: unknown): Promise<Limit> {
    if (!hasComputedWindow(limit)) return limit;
    const seconds = await valueOf(limit, 'windowSeconds', WINDOW_SECONDS, caller, context);
    if (looksLikeMilliseconds(seconds))
      this.mistakes.checkOnce(`windowSeconds of ${limit.name}`, () =>
        misreadSettings([[{ windowSeconds: seconds }, locationOfResult(limit)]]),
      );
    return withWindow(limit, seconds, locationOfResult(limit));
  }

  /**
   * Returns the caller with the key that the limit's `keyFunction` gives. If it gives none, the caller is
   * unchanged.
   */
  async ownerOf(limit: Limit, caller: Caller, context?: unknown): Promise<Caller> {
    if (!caller.isRequest) return caller;
    rememberAddress(caller.req, caller.address!);
    const result = isByIp(limit) ? undefined : await limit.keyFunction?.(caller.req, context);
    const key = keyOf(result);
    if (key !== undefined && key !== '') return { ...caller, client: clientOfKey(key), key };
    if (result) this.mistakes.report(unusableKey(limit, result, caller.req));
    return caller;
  }

  private isConstant(limit: Limit, caller: Caller): limit is Limit & { maxRequests: number; cost: number } {
    return (
      typeof limit.maxRequests === 'number' &&
      typeof limit.cost === 'number' &&
      typeof limit.windowSeconds === 'number' &&
      (!caller.isRequest || (!limit.skip && isByIp(limit))) &&
      (!limit.period || (this.calendar !== undefined && !hasComputedSchedule(limit)))
    );
  }

  private async computeAll(
    limits: readonly Limit[],
    caller: Caller,
    context: unknown,
    cost: number | undefined,
  ): Promise<LimitCharge[]> {
    if (caller.isRequest) rememberAddress(caller.req, caller.address!);
    const charges = await Promise.all(limits.map((limit) => this.compute(limit, caller, context, cost)));
    return charges.filter((charge) => charge !== undefined);
  }

  private async compute(
    limit: Limit,
    caller: Caller,
    context: unknown,
    cost: number | undefined,
  ): Promise<LimitCharge | undefined> {
    if (caller.isRequest && limit.skip && (await limit.skip(caller.req, context))) return undefined;
    const owner = await this.ownerOf(limit, caller, context);
    const override = this.overrides.maximumOf(limit, owner.client);
    const maximum = override ?? (await this.computeMaximum(limit, owner, context));
    cost ??= await valueOf(limit, 'cost', COST, owner, context);
    if (hasComputedWindow(limit)) limit = await this.withWindowFor(limit, owner, context);
    const charge = limit.period
      ? await this.buildForPeriod(limit, owner, context, maximum, cost)
      : this.build(limit, owner, maximum, cost);
    if (override === undefined) return charge;
    return { ...charge, computeMaximum: () => this.computeMaximum(limit, owner, context) };
  }

  private async buildForPeriod(
    limit: Limit,
    owner: Caller,
    context: unknown,
    maximum: number,
    cost: number,
  ): Promise<LimitCharge> {
    await this.prepare([limit]);
    if (!hasComputedSchedule(limit)) return this.build(limit, owner, maximum, cost);
    const timeZone = await valueOf(limit, 'timeZone', optional(TIME_ZONE), owner, context);
    if (timeZone?.length === 3 && typeof limit.timeZone === 'function')
      this.mistakes.checkOnce(timeZone, () => misreadSettings([[{ timeZone }, locationOfResult(limit)]]));
    const anchor = await valueOf(limit, 'anchor', optional(ANCHOR), owner, context);
    if (typeof limit.anchor === 'function' && typeof anchor === 'number' && isImplausibleTime(anchor))
      this.mistakes.checkOnce(`anchor of ${limit.name}`, () =>
        misreadSettings([[{ anchor }, locationOfResult(limit)]]),
      );
    return this.build(limit, owner, maximum, cost, this.createSchedule(limit, timeZone, anchor));
  }

  private async computeMaximum(limit: Limit, owner: Caller, context: unknown): Promise<number> {
    const maximum =
      this.overrides.maximumOf(limit, owner.client) ??
      (await valueOf(limit, 'maxRequests', MAXIMUM, owner, context));
    assertMaximumSuits(limit, maximum, locationOfResult(limit));
    if (maximum === Infinity) this.offer.require('usage', `Infinity in ${locationOfResult(limit)}`);
    return maximum;
  }

  private build(
    limit: Limit,
    { client, key }: Pick<Caller, 'client' | 'key'>,
    maximum: number,
    cost: number,
    schedule?: Schedule,
  ): LimitCharge {
    const charge = createCharge(limit, client, maximum, cost) as Writable<LimitCharge>;
    if (limit.isBasic) return charge;
    // Add the period boundaries, unless they depend on a `timeZone` or `anchor` function that has not been
    // called. Without them, the store uses the period end that it has stored.
    if (limit.period && (schedule || !hasComputedSchedule(limit))) {
      charge.schedule = schedule ?? this.constantScheduleOf(limit);
      charge.periodsMs = charge.schedule.periodsMs;
    }
    if (limit.resolutionMs) charge.resolutionMs = limit.resolutionMs;
    if (limit.blockStepsMs) charge.blockStepsMs = limit.blockStepsMs;
    if (takesPlace(limit)) charge.leaseId = randomInt(MAX_LEASE_ID) + 1;
    if (limit.thresholds.length > 0 || limit.showKeys) charge.key = key;
    return charge;
  }

  private constantScheduleOf(limit: Limit): Schedule {
    let schedule = this.schedules.get(limit);
    if (schedule) return schedule;
    const timeZone = typeof limit.timeZone === 'string' ? limit.timeZone : undefined;
    const anchor = typeof limit.anchor === 'function' ? undefined : limit.anchor;
    this.schedules.set(limit, (schedule = this.createSchedule(limit, timeZone, anchor)));
    return schedule;
  }

  private createSchedule({ period }: Limit, timeZone = 'UTC', anchor?: Anchor): Schedule {
    return new Schedule(this.calendar!, period!, timeZone, anchor, this.now());
  }
}

type Writable<T> = { -readonly [Field in keyof T]: T[Field] };

function hasComputedSchedule({ timeZone, anchor }: Limit): boolean {
  return typeof timeZone === 'function' || typeof anchor === 'function';
}

function windowUnknown({ name }: Limit): RateLimitConfigError {
  return new RateLimitConfigError(
    `The policy ${name} computes its windowSeconds, and each length has its own budget, so a reset, block or unblock ` +
      'must say which. Pass { req } as the client, or give the number: { policy, windowSeconds }.',
  );
}

function locationOfResult({ name }: Limit): string {
  return `what a function of the policy ${name} returned`;
}

/** Wraps a parser to accept null and undefined, which a function returns for a customer with no zone or anchor. */
function optional<T>(parser: Parser<T>): Parser<T | undefined> {
  return (value, reject) => (value === undefined || value === null ? undefined : parser(value, reject));
}

/**
 * Returns a policy field's value. If the field is a function, it calls that for this caller and validates the
 * result.
 */
async function valueOf<T>(
  limit: Limit,
  field: keyof PolicyFields,
  parser: Parser<T>,
  { req, isRequest }: Caller,
  context: unknown,
): Promise<T> {
  const value: unknown = limit[field];
  if (typeof value !== 'function') return value as T;
  try {
    return parseOption(parser, field, await value(req, context), locationOfResult(limit));
  } catch (cause) {
    if (isRequest || cause instanceof RateLimitConfigError) throw cause;
    throw new RateLimitConfigError(
      `The policy ${limit.name} computes its ${field}, and failed with no request in a manual check: ` +
        `${describeError(cause)}. Pass { req } as the client, or give the value: { policy, ${field} }.`,
      { cause },
    );
  }
}
