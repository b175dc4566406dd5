import { Inject, Injectable, Logger } from '@nestjs/common';
import { invalid, RateLimitConfigError } from '../../core/errors.js';
import { parseOption, seconds, toMs } from '../../core/options.js';
import { type Limit, MAX_REQUESTS } from '../../core/policy.js';
import { addressGroup, addressIn, endsOf, UNKNOWN_ADDRESS } from '../../limiter/clients/address.js';
import { createCharge, type LimitCharge } from '../../limiter/charge.js';
import { clientOfAddress, clientOfKey, labelOf } from '../../limiter/clients/client.js';
import { DASHBOARD_POLICY } from '../dashboard-policy.js';
import { Tally } from '../tally.js';
import { type ClientQuery, parseQuery, QUERY_PLACE } from './client-query.js';
import { type LimitView, viewOfLimit } from './route-list.js';
import { Traffic } from './traffic.js';

const FINGERPRINT = /^key:[0-9a-f]{10}$/;

/** How a client stands under every limit. */
export interface ClientReport {
  readonly client: string;
  readonly exempt: boolean;
  /** The store is down, and these figures are this process's stand-ins. */
  readonly degraded: boolean;
  readonly budgets: readonly BudgetView[];
}

interface BudgetView extends LimitView {
  readonly id: string;
  /** The handler, for a `perRoute` budget. */
  readonly route: string | undefined;
  /** Null, like `maxRequests`, when only a request could tell. */
  readonly remaining: number | null;
  readonly spent: number | null;
  /** Above 0 while the client is being refused. */
  readonly retryAfterMs: number;
}

/** One of a client's budgets, with a charge that reaches it. */
interface Budget {
  readonly charge: LimitCharge;
  readonly maximum: number | undefined;
  readonly route: string | undefined;
}

/** Looks up, resets and blocks a client, in the store. */
@Injectable()
export class Budgets {
  private readonly logger = new Logger('RateLimit');

  constructor(
    @Inject(Tally) private readonly tally: Tally,
    @Inject(Traffic) private readonly traffic: Traffic,
  ) {}

  lookUp(body: unknown): Promise<ClientReport> {
    const query = parseQuery(body);
    return this.report(this.clientOf(query), query);
  }

  reset(body: unknown): Promise<ClientReport> {
    return this.adjust(parseQuery(body), 'A reset', (charges) =>
      this.tally.limiter.ledger.adjust('reset', charges),
    );
  }

  block(body: unknown): Promise<ClientReport> {
    const query = parseQuery(body);
    const blockSeconds = parseOption(seconds(1), 'seconds', query.seconds, QUERY_PLACE);
    return this.adjust(query, `A block of ${blockSeconds} s`, (charges) =>
      this.tally.limiter.ledger.adjust(
        'block',
        charges.map((charge) => ({ ...charge, blockMs: toMs(blockSeconds) })),
      ),
    );
  }

  private async adjust(
    query: ClientQuery,
    action: string,
    apply: (charges: LimitCharge[]) => Promise<void>,
  ): Promise<ClientReport> {
    const client = this.clientOf(query);
    const charges = this.budgetsOf(client)
      .map(({ charge }) => charge)
      .filter(({ scope }) => scope === (query.budget ?? scope));
    if (charges.length === 0) throw invalid('budget', query.budget, QUERY_PLACE, 'Look the client up again.');
    await apply(charges);
    const where = query.budget ? `policy ${JSON.stringify(charges[0].policy.name)}` : 'all policies';
    this.logger.log(`${action} from the dashboard: ${labelOf(client)}, ${where}.`);
    return this.report(client, query);
  }

  private clientOf({ client, asKey }: ClientQuery): string {
    if (asKey) return clientOfKey(client);
    const typed = client.trim();
    const address = addressIn(typed);
    if (address) return clientOfAddress(addressGroup(address, this.tally.settings.ipv6Prefix));
    if (typed === UNKNOWN_ADDRESS) return clientOfAddress(typed);
    if (!FINGERPRINT.test(typed)) return clientOfKey(typed);

    const tracked = this.traffic.clientLabelled(typed);
    if (tracked !== undefined) return tracked;
    throw new RateLimitConfigError(`This process is not tracking ${typed}. Type the key itself.`);
  }

  private budgetsOf(client: string): Budget[] {
    const { policies } = this.tally.limiter;
    const byScope = new Map<string, Budget>();
    const add = (limit: Limit, route?: string, constant: unknown = limit.maxRequests): void => {
      const maximum = typeof constant === 'number' ? constant : this.traffic.maximumOf(client, limit.name);
      const charge = createCharge(limit, client, maximum ?? MAX_REQUESTS, 1);
      if (limit.name !== DASHBOARD_POLICY && !byScope.has(charge.scope))
        byScope.set(charge.scope, { charge, maximum, route });
    };

    for (const name of policies.names) add(policies.get(name, QUERY_PLACE));
    for (const { name, limits } of this.tally.table.routes) {
      for (const limit of limits) add(limit, limit.perRoute ? name : undefined);
    }
    for (const { policy, limit } of this.traffic.manualCharges.values())
      add(policy, undefined, policy.scopedByMaximum ? limit : policy.maxRequests);
    return [...byScope.values()];
  }

  private async report(client: string, query: ClientQuery): Promise<ClientReport> {
    let degraded = false;
    const budgets = await Promise.all(
      this.budgetsOf(client).map(async ({ charge, maximum, route }): Promise<BudgetView> => {
        const decision = await this.tally.limiter.ledger.peek([charge]);
        const [{ allowed, remaining, retryAfterMs }] = decision.limits;
        degraded ||= decision.degraded;
        // With no maximum, a window still tells what was spent. A bucket does not: it refills by its maximum.
        const isSpendingKnown = maximum !== undefined || (allowed && charge.strategy !== 'tokenBucket');
        return {
          ...viewOfLimit(charge.policy),
          id: charge.scope,
          route,
          maxRequests: maximum ?? null,
          remaining: maximum === undefined ? null : remaining,
          spent: isSpendingKnown ? charge.limit - remaining : null,
          retryAfterMs,
        };
      }),
    );
    return { client: labelOf(client), exempt: this.isExempt(query), degraded, budgets };
  }

  /** Exemption goes by the whole address, so a prefix is exempt only if it is from end to end. */
  private isExempt({ client, asKey }: ClientQuery): boolean {
    const { exempt, ipv6Prefix } = this.tally.settings;
    const address = addressIn(client);
    if (asKey || !address || !exempt) return false;
    const addresses = client.includes('/') ? endsOf(addressGroup(address, ipv6Prefix)) : [address];
    return addresses.every((each) => exempt(each, 0));
  }
}
