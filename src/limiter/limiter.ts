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
  /** What an undecorated route, or a check that names no limit, gets. Ask once every policy is defined. */
  readonly defaultLimits: () => readonly Limit[];
  readonly addresses: ClientAddresses;
  readonly ledger: Ledger;
  readonly thresholds: Thresholds;
  readonly overrides: Overrides;
  readonly charges: ChargeBuilder;
  readonly waitingRoom: WaitingRoom;
  /** The shared store's, if it has them. Each call ends within the timeout. */
  readonly records: RecordStore | undefined;

  private readonly log: LimiterLog;
  /** Most apps never listen for admissions, and emitting to nobody is a twentieth of a check on memory. */
  private isAllowedHeard = false;

  /** Its timers run in the async context of this call, so it must be made outside any request. */
  constructor(
    readonly settings: LimiterSettings,
    storage: RateLimitStore | 'memory',
    sink: LogSink,
  ) {
    const { events } = this;
    events.on('newListener', (type) => (this.isAllowedHeard ||= type === 'allowed'));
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

  /** This process's time, by the app's clock if it has one. */
  now(): number {
    return this.settings.clock?.() ?? Date.now();
  }

  /** Call it once every policy is defined. It rejects for bad configuration, and never for an outage. */
  async open(): Promise<void> {
    const limits = [...this.policies.declared, ...this.defaultLimits()];
    this.policies.assertDefaultsAreUsed();
    // Unless a route uses it, `default` may be there only to hand its fields down.
    const template = this.policies.get('default', this.settings.location);
    this.mistakes.report([
      ...misreadSettings(writtenIn(this.settings)),
      ...futileLimits(limits.filter((limit) => limit !== template)),
    ]);
    await Promise.all([this.charges.prepare(limits), this.ledger.open()]);
    for (const warning of this.offer.warningsFor(limits)) this.events.emit('warning', warning);
    await this.overrides.open();
  }

  /** The first step of a shutdown: nobody waits any longer, and the store gets what it is owed. Checks go on. */
  async drain(): Promise<void> {
    this.log.isShuttingDown = true;
    this.waitingRoom.close();
    await this.ledger.flush(true);
    await this.thresholds.workOn();
  }

  async close(): Promise<void> {
    this.log.isShuttingDown = true;
    this.waitingRoom.close();
    this.overrides.close();
    // What the last write-back adds can cross a threshold, which needs the store too.
    await this.ledger.close(() => this.thresholds.close());
    this.log.close();
  }

  /** Reports the outcome of a request or manual check. Each has exactly one. */
  announce(decision: Decision, route: string | undefined, address: string | undefined): void {
    const { limits } = decision;
    let type: 'allowed' | 'refused' | 'shadowRefused' = decision.allowed ? 'allowed' : 'refused';
    for (let i = 0; i < limits.length; i++)
      if (type === 'allowed' && !limits[i].allowed) type = 'shadowRefused';
    if (type !== 'allowed' || this.isAllowedHeard) this.events.emit(type, decision, route, address);
  }
}
