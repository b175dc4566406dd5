import { RateLimitConfigError } from '../../core/errors.js';
import { parseOption, text } from '../../core/options.js';
import type { AddressedRequest } from './client-addresses.js';

/** The addresses that the limiter worked out for the requests it handed to a policy's functions. */
const addresses = new WeakMap<object, string>();
/** How each key function of this package was written. They need nothing that a guard sets. */
const descriptions = new WeakMap<object, string>([[byIp, 'byIp']]);

export function rememberAddress(req: unknown, address: string): void {
  if (typeof req === 'object' && req !== null) addresses.set(req, address);
}

/**
 * The default `keyFunction`: the client's address by `trustProxy` and `ipv6Prefix`. Call it in any function
 * of a policy, as to combine the address with something else.
 */
export function byIp(req: object): string | undefined {
  if (!req)
    throw new RateLimitConfigError('byIp was called with no request. Write keyFunction: byIp, not byIp().');
  return addresses.get(req) ?? (req as AddressedRequest).ip;
}

/** A `keyFunction` that names the client by a request header. A request without it is limited by its IP. */
export function byHeader(name: string): (req: object & { headers?: Record<string, unknown> }) => unknown {
  const header = parseOption(text, 'header name', name, 'byHeader()').toLowerCase();
  const keyFunction: ReturnType<typeof byHeader> = (req) => req?.headers?.[header];
  descriptions.set(keyFunction, `byHeader(${JSON.stringify(header)})`);
  return keyFunction;
}

/** As in `byHeader("x-api-key")`. Undefined for anything but a key function of this package. */
export function describeKeyFunction(value: unknown): string | undefined {
  return descriptions.get(value as object);
}

export function isByIp({ keyFunction }: { readonly keyFunction: unknown }): boolean {
  return !keyFunction || keyFunction === byIp;
}
