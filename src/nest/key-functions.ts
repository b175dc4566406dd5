import { RateLimitConfigError } from '../core/errors.js';
import { parseOption, text } from '../core/options.js';
import type { AddressedRequest } from '../limiter/client-addresses.js';

/** The addresses that the limiter worked out for the requests it handed to key functions. */
const addresses = new WeakMap<object, string>();

export function rememberAddress(req: unknown, address: string): void {
  if (typeof req === 'object' && req !== null) addresses.set(req, address);
}

/**
 * The default `keyFunction`: the client's address by `trustProxy` and `ipv6Prefix`. Call it in a key
 * function of your own to combine the address with something else.
 */
export function byIp(req: object): string | undefined {
  if (!req)
    throw new RateLimitConfigError('byIp was called with no request. Write keyFunction: byIp, not byIp().');
  return addresses.get(req) ?? (req as AddressedRequest).ip;
}

/** A `keyFunction` that names the client by a request header. A request without it is limited by its IP. */
export function byHeader(name: string): (req: { headers?: Record<string, unknown> }) => unknown {
  const header = parseOption(text, 'header name', name, 'byHeader()').toLowerCase();
  return (req) => req?.headers?.[header];
}
