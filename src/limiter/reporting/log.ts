import { describeError } from '../../core/errors.js';
import { ownCopy } from '../../core/own-copy.js';
import { takesPlace } from '../../core/strategy.js';
import { Timers } from '../../core/timers.js';
import type { LimitCharge } from '../charges/charge.js';
import { labelUnder } from '../clients/labels.js';
import type { Decision } from '../charges/decision.js';
import type { LimiterEvents } from './events.js';

const MINUTE_MS = 60_000;
const MAX_LINES_PER_MINUTE = 20;
const MAX_CLIENTS_PER_MINUTE = 1000;
const CLIENTS_IN_SUMMARY = 5;

const SHEDDING =
  'The store is up but cannot keep up, so onStoreError decides the checks that it has no time for, from the busiest keys first.';

/** Where log lines are written: Nest's `Logger`, or the console. */
export interface LogSink {
  log(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

/** The counts for the current minute, from which `LimiterLog` writes its next summary. */
class Minute {
  refused = 0;
  shadowRefused = 0;
  shed = 0;
  refusalLines = 0;
  readonly clients = new Map<string, { readonly label: string; refusals: number }>();
  readonly loggedMessages = new Set<string>();
}

/**
 * Logs outages, each client's first refusal, and a summary each minute. Its lines and its memory are capped for
 * each minute, so a flood of requests cannot fill either.
 */
export class LimiterLog {
  /**
   * While this is true, outages are not logged, because an app may close its database client as it shuts down.
   * Any usage that is lost as a result is logged separately.
   */
  isShuttingDown = false;

  private readonly timers = new Timers();
  private timer: NodeJS.Timeout | undefined;
  private current: Minute | undefined;
  /** The clients that were refused in the previous minute. Their further refusals get no log line of their own. */
  private knownClients: ReadonlyMap<string, unknown> = new Map();

  constructor(
    events: LimiterEvents,
    private readonly sink: LogSink,
    logRefusals: boolean,
  ) {
    events.on('storeDown', (error) => {
      if (!this.isShuttingDown)
        this.write(
          'error',
          `The store is down, and onStoreError decides until it is back: ${describeError(error)}`,
        );
    });
    events.on('storeUp', () => this.write('log', 'The store is back.'));
    events.on('notice', (message) => this.write('log', message));
    events.on('warning', (message) => this.report('warn', message));
    events.on('fault', (message) => this.report('error', message));
    events.on('shed', () => this.minute.shed++ === 0 && this.write('warn', SHEDDING));
    events.on('leaseLost', (charge) =>
      this.report(
        'warn',
        `A place of ${labelUnder(charge)} under policy ${JSON.stringify(charge.policy.name)} lapsed while it was in use.`,
      ),
    );
    this.startMinute();
    if (logRefusals) {
      events.on('refused', (decision, route) => this.recordRefusal(decision, route));
      events.on('shadowRefused', (decision, route) => this.recordRefusal(decision, route));
    }
  }

  close(): void {
    clearTimeout(this.timer);
  }

  /** The current minute's counts. If no minute is running, this starts one, so an idle limiter needs no timer. */
  private get minute(): Minute {
    return this.current ?? this.startMinute();
  }

  private startMinute(): Minute {
    this.timer = this.timers.after(MINUTE_MS, () => this.summarise());
    return (this.current = new Minute());
  }

  private write(level: keyof LogSink, message: string): void {
    try {
      this.sink[level](message);
    } catch {
      // The app's logger threw, and there is nowhere to report that. It must not fail a check or stop a timer.
    }
  }

  private report(level: 'warn' | 'error', message: string): void {
    const { loggedMessages } = this.minute;
    if (loggedMessages.has(message) || loggedMessages.size >= MAX_LINES_PER_MINUTE) return;
    loggedMessages.add(message);
    this.write(level, message);
  }

  private recordRefusal(decision: Decision, route: string | undefined): void {
    // Skip a refusal by `onStoreError: 'deny'`. The client did not cause it, and the outage is logged separately.
    if (decision.authority === 'none') return;
    const { minute } = this;
    const charge = decision.decisiveCharge;
    const { client } = charge;
    if (decision.allowed) minute.shadowRefused++;
    else minute.refused++;

    const earlier = minute.clients.get(client);
    if (earlier) earlier.refusals++;
    if (earlier || minute.clients.size >= MAX_CLIENTS_PER_MINUTE) return;
    const label = labelUnder(charge);
    minute.clients.set(ownCopy(client), { label, refusals: 1 });
    if (this.knownClients.has(client) || minute.refusalLines++ >= MAX_LINES_PER_MINUTE) return;
    this.write(
      'warn',
      `${decision.allowed ? 'Would have refused' : 'Refused'} ${label} on ${route ?? 'a manual check'}: ` +
        `policy ${JSON.stringify(charge.policy.name)} allows ${allowanceOf(charge)}.`,
    );
  }

  private summarise(): void {
    const { refused, shadowRefused, shed, clients } = this.minute;
    this.knownClients = clients;
    this.current = undefined;
    if (shed > 0)
      this.write('warn', `In the last minute: ${shed} checks shed, and decided without the store.`);
    if (clients.size === 0) return;
    // Start the next minute now. Its summary replaces `knownClients`, so that after a quiet minute these
    // clients' refusals are logged again.
    this.startMinute();
    const most = [...clients.values()]
      .sort((a, b) => b.refusals - a.refusals)
      .slice(0, CLIENTS_IN_SUMMARY)
      .map(({ label, refusals }) => `${label} (${refusals})`);
    const count = clients.size < MAX_CLIENTS_PER_MINUTE ? clients.size : `${MAX_CLIENTS_PER_MINUTE} or more`;
    this.write(
      'warn',
      `In the last minute: ${refused} refused and ${shadowRefused} refused in shadow. ` +
        `Clients: ${count}, led by ${most.join(', ')}.`,
    );
  }
}

function allowanceOf({ limit, policy, windowMs }: LimitCharge): string {
  if (takesPlace(policy)) return `${limit} at a time`;
  return policy.period ? `${limit} a ${policy.period}` : `${limit} in ${windowMs / 1000} s`;
}
