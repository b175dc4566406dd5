import { Logger } from '@nestjs/common';
import { describeError } from '../core/errors.js';
import { ownCopy } from '../core/own-copy.js';
import { labelOf } from '../limiter/client.js';
import type { Decision } from '../limiter/decision.js';
import type { LimiterEvents } from '../limiter/events.js';

const PERIOD_MS = 60_000;
const MAX_LINES_PER_PERIOD = 20;
const MAX_CLIENTS_PER_PERIOD = 1000;
const CLIENTS_IN_SUMMARY = 5;

/** Logs outages, a client's first refusal, and a summary each minute. No flood makes it write or hold more. */
export class LimiterLog {
  private readonly logger = new Logger('RateLimit');
  private readonly timer: NodeJS.Timeout;
  private period = newPeriod();
  /** Clients that were refused in the last period too are no news. */
  private knownClients: ReadonlyMap<string, number> = new Map();

  /** Starts a timer, so it must be called outside any request. */
  constructor(events: LimiterEvents, logRefusals: boolean) {
    events.on('storeDown', (error) =>
      this.logger.error(
        `The store is down, and onStoreError decides until it is back: ${describeError(error)}`,
      ),
    );
    events.on('storeUp', () => this.logger.log('The store is back.'));
    events.on('warning', (message) => this.warn(message));
    if (logRefusals) {
      events.on('refused', (decision, route) => this.recordRefusal(decision, route));
      events.on('shadowRefused', (decision, route) => this.recordRefusal(decision, route));
    }
    this.timer = setInterval(() => this.summarise(), PERIOD_MS).unref();
  }

  close(): void {
    clearInterval(this.timer);
  }

  private warn(message: string): void {
    const { warnings } = this.period;
    if (warnings.has(message) || warnings.size >= MAX_LINES_PER_PERIOD) return;
    warnings.add(message);
    this.logger.warn(message);
  }

  private recordRefusal(decision: Decision, route: string | undefined): void {
    // A 503 says nothing about the client, and the outage has its own line.
    if (decision.authority === 'none') return;
    const { period } = this;
    const { client, policy, limit } = decision.decisiveCharge;
    if (decision.allowed) period.shadowRefused++;
    else period.refused++;

    const earlier = period.clients.get(client);
    if (earlier === undefined && period.clients.size >= MAX_CLIENTS_PER_PERIOD) return;
    period.clients.set(earlier === undefined ? ownCopy(client) : client, (earlier ?? 0) + 1);
    if (earlier !== undefined || this.knownClients.has(client) || period.lines++ >= MAX_LINES_PER_PERIOD)
      return;
    this.logger.warn(
      `${decision.allowed ? 'Would have refused' : 'Refused'} ${labelOf(client)} on ${route ?? 'a manual check'}: ` +
        `policy ${JSON.stringify(policy.name)} allows ${limit} in ${policy.windowSeconds} s.`,
    );
  }

  private summarise(): void {
    const { refused, shadowRefused, clients } = this.period;
    this.knownClients = clients;
    this.period = newPeriod();
    if (clients.size === 0) return;
    const most = [...clients]
      .sort(([, a], [, b]) => b - a)
      .slice(0, CLIENTS_IN_SUMMARY)
      .map(([client, count]) => `${labelOf(client)} (${count})`);
    const count = clients.size < MAX_CLIENTS_PER_PERIOD ? clients.size : `${MAX_CLIENTS_PER_PERIOD} or more`;
    this.logger.warn(
      `In the last minute: ${refused} refused and ${shadowRefused} refused in shadow. ` +
        `Clients: ${count}, led by ${most.join(', ')}.`,
    );
  }
}

function newPeriod() {
  return {
    refused: 0,
    shadowRefused: 0,
    lines: 0,
    clients: new Map<string, number>(),
    warnings: new Set<string>(),
  };
}
