import { invalid } from '../../core/errors.js';
import { type Caller, callerOfAddress, callerOfKey, callerOfRequest } from '../charges/charge-builder.js';
import { addressIn } from '../clients/address.js';
import type { ClientAddresses } from '../clients/client-addresses.js';
import { keyOf } from '../clients/client.js';
import type { RateLimitClient, RateLimitId } from '../options.js';

/** What differs between Nest's service and a limiter on its own. */
export interface ManualChecksHost {
  /** Where a call was made, for error messages. */
  readonly location: string;
  /** Whether a guard checks requests. One that reaches `settle` unchecked was then skipped, and is no mistake. */
  readonly hasGuard?: boolean;
  /** Calls `listener` when this HTTP request has ended. Returns false, and never calls it, for any other `req`. */
  onRequestEnd?(req: object, listener: () => void): boolean;
  /** Throws if the request has lost its address. */
  addressOf(req: object): string;
}

/** Reads the `client` of a manual check. */
export class ManualClients {
  constructor(
    private readonly addresses: ClientAddresses,
    private readonly host: ManualChecksHost,
  ) {}

  /** Undefined for a client that is exempt. */
  limitedCallerOf(client: RateLimitClient | RateLimitId): Caller | undefined {
    const key = keyOf(client);
    if (key !== undefined) return callerOfKey(key);
    const address = this.addressOf(client);
    return this.addresses.isExempt(address) ? undefined : this.callerAt(address, client);
  }

  callerOf(client: RateLimitClient | RateLimitId): Caller {
    const key = keyOf(client);
    return key !== undefined ? callerOfKey(key) : this.callerAt(this.addressOf(client), client);
  }

  private callerAt(address: string, client: unknown): Caller {
    const group = this.addresses.groupOf(address);
    const { req } = client as { req?: object };
    return req ? callerOfRequest(req, group) : callerOfAddress(group);
  }

  private addressOf(client: unknown): string {
    const { ip, req } = Object(client) as { ip?: unknown; req?: object };
    if (req) return this.host.addressOf(req);
    if (typeof ip !== 'string') {
      // An object given by mistake, such as a user, is not for the log.
      const shown = typeof client === 'object' && client !== null ? Object.keys(client) : client;
      throw invalid(
        'client',
        shown,
        this.host.location,
        'Use a string, a number, { ip: string } or { req }.',
      );
    }
    const address = addressIn(ip);
    if (address) return address;
    throw invalid('ip', ip, this.host.location, 'Use an IPv4 or IPv6 address.');
  }
}
