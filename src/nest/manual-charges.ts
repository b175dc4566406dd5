import type { IncomingMessage } from 'node:http';
import { ForbiddenException, Inject, Injectable } from '@nestjs/common';
import { describeError, invalid, RateLimitConfigError } from '../core/errors.js';
import type { Limit } from '../core/policy.js';
import { addressIn } from '../limiter/address.js';
import { createCharge, type LimitCharge } from '../limiter/charge.js';
import { ClientAddresses } from '../limiter/client-addresses.js';
import { clientOfAddress, clientOfKey } from '../limiter/client.js';
import { type Caller, chargesOf, clientOf, computeCharge, hasConstantTerms } from './charges.js';
import { SERVICE_PLACE } from './manual-limits.js';
import { Handshakes } from './transports/handshakes.js';

/** Whom a manual check is for: a key, an address, or whoever the guard would take a request to be from. */
export type RateLimitClient =
  string | number | { readonly ip: string | undefined } | { readonly req: object };

/** Turns the client of a manual check into charges. */
@Injectable()
export class ManualCharges {
  constructor(
    @Inject(ClientAddresses) private readonly addresses: ClientAddresses,
    @Inject(Handshakes) private readonly handshakes: Handshakes,
  ) {}

  /** What a check owes. That is nothing if the client is exempt, or every limit skips its request. */
  forCheck(
    client: RateLimitClient,
    limits: readonly Limit[],
    cost?: number,
  ): LimitCharge[] | Promise<LimitCharge[]> {
    if (isKey(client)) return chargesOfClient(clientOfKey(client), limits, cost);
    const address = this.addressOf(client);
    if (this.addresses.isExempt(address)) return [];
    const caller = this.callerOf(client, address);
    return caller.req
      ? chargesOf(limits, caller, cost)
      : chargesOfClient(clientOfAddress(caller.address), limits, cost);
  }

  /** The client's budgets, for `reset` and `block`. These need no maximum, unless the budget goes by it. */
  async forAdjustment(client: RateLimitClient, limits: readonly Limit[]): Promise<LimitCharge[]> {
    const caller = isKey(client) ? undefined : this.callerOf(client, this.addressOf(client));
    const idOf = (limit: Limit): string | Promise<string> => {
      if (!caller) return clientOfKey(client as string | number);
      return caller.req ? clientOf(limit, caller) : clientOfAddress(caller.address);
    };
    return Promise.all(
      limits.map(async (limit) =>
        limit.scopedByMaximum
          ? computeCharge(limit, await idOf(limit), caller?.req, undefined, 0)
          : createCharge(limit, await idOf(limit), 0, 0),
      ),
    );
  }

  private callerOf(client: Exclude<RateLimitClient, string | number>, address: string): Caller {
    return {
      req: 'req' in client ? client.req : undefined,
      context: undefined,
      address: this.addresses.groupOf(address),
    };
  }

  private addressOf(client: Exclude<RateLimitClient, string | number>): string {
    const { ip, req } = Object(client) as { ip?: unknown; req?: object };
    if (req) return this.addressOfRequest(req as IncomingMessage);
    if (typeof ip !== 'string') {
      // An object given by mistake, such as a user, is not for the log.
      const shown = typeof client === 'object' && client !== null ? Object.keys(client) : client;
      throw invalid('client', shown, SERVICE_PLACE, 'Use a string, a number, { ip: string } or { req }.');
    }
    const address = addressIn(ip);
    if (address) return address;
    throw invalid('ip', ip, SERVICE_PLACE, 'Use an IPv4 or IPv6 address.');
  }

  private addressOfRequest(req: IncomingMessage): string {
    const isHandshake = req.socket && req.headers && !('ip' in req);
    const address = this.addresses.addressOf(isHandshake ? this.handshakes.originOf(req) : req);
    if (address) return address;
    throw new ForbiddenException('The client hung up before its address could be read.');
  }
}

function isKey(client: unknown): client is string | number {
  return typeof client === 'string' || Number.isFinite(client);
}

function chargesOfClient(
  client: string,
  limits: readonly Limit[],
  cost?: number,
): LimitCharge[] | Promise<LimitCharge[]> {
  const charges = new Array<LimitCharge>(limits.length);
  for (let i = 0; i < limits.length; i++) {
    const limit = limits[i];
    if (!hasConstantTerms(limit))
      return Promise.all(limits.map((each) => computeWithoutRequest(each, client, cost)));
    charges[i] = createCharge(limit, client, limit.maxRequests, cost ?? limit.cost);
  }
  return charges;
}

async function computeWithoutRequest(limit: Limit, client: string, cost?: number): Promise<LimitCharge> {
  try {
    return await computeCharge(limit, client, undefined, undefined, cost);
  } catch (cause) {
    if (cause instanceof RateLimitConfigError) throw cause;
    throw new RateLimitConfigError(
      `The policy ${limit.name} computes its maxRequests or cost, and failed with no request in ${SERVICE_PLACE}: ` +
        `${describeError(cause)}. Pass { req } as the client, or give the number: { policy, maxRequests, cost }.`,
      { cause },
    );
  }
}
