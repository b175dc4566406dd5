import { EventEmitter } from 'node:events';
import type { Limit } from '../core/policy.js';
import type { RecordStore } from '../core/records.js';
import type { RateLimitStore } from '../core/store.js';
import { ChargeBuilder } from './charges/charge-builder.js';
import { ClientAddresses } from './clients/client-addresses.js';
import type { Decision } from './charges/decision.js';
import type { LimiterEvents } from './reporting/events.js';
import { Ledger } from './ledger/ledger.js';
import { LimiterLog, type LogSink } from './reporting/log.js';
import { futileLimits } from './mistakes/futile-limits.js';
import { misreadSettings, writtenIn } from './mistakes/misread-settings.js';
import { Mistakes } from './mistakes/mistakes.js';
import { Overrides } from './overrides/overrides.js';
import { PolicyRegistry } from './policies/policy-registry.js';
import type { LimiterSettings } from './settings.js';
import { StoreOffer } from './ledger/offer.js';
import { Thresholds } from './thresholds/thresholds.js';
import { WaitingRoom } from './waiting/waiting-room.js';

/** The engine: it holds the parts that requests, manual checks and the dashboard share, and starts and stops them. */
export class Limiter {
  readonly events: LimiterEvents = new EventEmitter().setMaxListeners(0) as LimiterEvents;
  readonly mistakes: Mistakes;
  readonly offer: StoreOffer;
  readonly policies: PolicyRegistry;
  /**
   * Returns the limits for a route with no decorator, or a manual check that names none. Call it only after
   * every policy is defined, because it resolves their names on the first call.
   */
  readonly defaultLimits: () => readonly Limit[];
  readonly addresses: ClientAddresses;
  readonly ledger: Ledger;
  readonly thresholds: Thresholds;
  readonly overrides: Overrides;
  readonly charges: ChargeBuilder;
  readonly waitingRoom: WaitingRoom;
  /** The shared store's storage for records, if it has any. Each call to it settles within `storeTimeoutMs`. */
  readonly records: RecordStore | undefined;

  private readonly log: LimiterLog;
  /**
   * Whether a listener for `allowed` was ever added. Until then `announce` skips that event, because emitting
   * it to nobody takes about 5% of the time of a check on the memory store.
   */
  private hasAllowedListener = false;

  /**
   * Construct the limiter outside any request. Its timers keep the async context of this call for as long as
   * they run.
   */
  constructor(
    readonly settings: LimiterSettings,
    storage: RateLimitStore | 'memory',
    sink: LogSink,
  ) {
    const { events } = this;
    events.on('newListener', (type) => (this.hasAllowedListener ||= type === 'allowed'));
    const store = storage === 'memory' || !settings.enabled ? undefined : storage;
    this.log = new LimiterLog(events, sink, settings.logRefusals);
    this.mistakes = new Mistakes(sink, settings.enabled);
    this.offer = new StoreOffer(store);
    this.policies = new PolicyRegistry(settings, this.offer);
    this.defaultLimits = this.policies.defineList('limits', settings.limits, 'global');
    this.addresses = new ClientAddresses(settings, (message) => events.emit('warning', message));
    this.ledger = new Ledger(store, settings, events);
    this.records = this.ledger.records;
    this.thresholds = new Thresholds(this.ledger, events);
    this.overrides = new Overrides(this.ledger, this.records, this.offer, events);
    this.charges = new ChargeBuilder(this.overrides, this.offer, this.mistakes, () => this.ledger.now());
    this.waitingRoom = new WaitingRoom(this.ledger, this.overrides, settings.clock, events);
  }

  /** Returns the time in Unix ms, from the app's `clock` option if it is set, and otherwise from `Date.now()`. */
  now(): number {
    return this.settings.clock?.() ?? Date.now();
  }

  /**
   * Checks the policies, logs warnings about them, opens the store and reads the overrides. Call it after every
   * policy is defined. It rejects for bad configuration, but not because the store is down.
   */
  async open(): Promise<void> {
    const limits = [...this.policies.declared, ...this.defaultLimits()];
    this.policies.assertDefaultsAreUsed();
    // Leave the `default` policy itself out of `futileLimits`, since it may exist only for other policies to
    // inherit from. If a route uses it, that route's copy is still checked.
    const template = this.policies.get('default', this.settings.location);
    this.mistakes.report([
      ...misreadSettings(writtenIn(this.settings)),
      ...futileLimits(limits.filter((limit) => limit !== template)),
    ]);
    await Promise.all([this.charges.prepare(limits), this.ledger.open()]);
    for (const warning of this.offer.warningsFor(limits)) this.events.emit('warning', warning);
    await this.overrides.open();
  }

  /**
   * Starts a shutdown: refuses the calls that are waiting for room, and sends pending refunds and usage to the
   * store. New checks are still answered until `close`.
   */
  async drain(): Promise<void> {
    this.log.isShuttingDown = true;
    this.waitingRoom.close();
    await this.ledger.flush(true);
    await this.thresholds.checksInProgress();
  }

  async close(): Promise<void> {
    this.log.isShuttingDown = true;
    this.waitingRoom.close();
    this.overrides.close();
    // Close `thresholds` after the last flush but before the store closes. The flushed usage can cross a
    // threshold, and firing that needs the store.
    await this.ledger.close(() => this.thresholds.close());
    this.log.close();
  }

  /**
   * Emits `allowed`, `refused` or `shadowRefused` for a decision. Call it once for each request or manual
   * check.
   */
  announce(decision: Decision, route: string | undefined, address: string | undefined): void {
    const { limits } = decision;
    let type: 'allowed' | 'refused' | 'shadowRefused' = decision.allowed ? 'allowed' : 'refused';
    for (let i = 0; i < limits.length; i++)
      if (type === 'allowed' && !limits[i].allowed) type = 'shadowRefused';
    if (type !== 'allowed' || this.hasAllowedListener) this.events.emit(type, decision, route, address);
  }
}
