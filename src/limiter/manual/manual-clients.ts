import { invalid } from '../../core/errors.js';
import { type Caller, callerOfAddress, callerOfKey, callerOfRequest } from '../charges/charge-builder.js';
import { addressIn } from '../clients/address.js';
import type { ClientAddresses } from '../clients/client-addresses.js';
import { keyOf } from '../clients/client.js';
import type { RateLimitClient, RateLimitId } from '../options.js';

/** The parts of manual checks that differ between Nest's `RateLimitService` and the standalone `RateLimiter`. */
export interface ManualChecksHost {
  /** Where a call was made, for error messages. */
  readonly location: string;
  /**
   * Whether a guard checks the app's requests. If so, `settle({ req })` on a request that was never checked
   * does nothing instead of throwing, because its route was simply skipped.
   */
  readonly hasGuard?: boolean;
  /**
   * Calls `listener` when this HTTP request has ended. If `req` is not an HTTP request, it returns false and
   * never does.
   */
  onRequestEnd?(req: object, listener: () => void): boolean;
  /** Returns the request's IP address. Throws if the client hung up before the address could be read. */
  addressOf(req: object): string;
}

/** Turns the `client` argument of a manual check into a `Caller`. */
export class ManualClients {
  constructor(
    private readonly addresses: ClientAddresses,
    private readonly host: ManualChecksHost,
  ) {}

  /** Like `callerOf`, but returns undefined if the client's address is in the `exempt` option. */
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
      // Show only an object's property names. One that was passed by mistake, such as a user, may hold private
      // data.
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
