import { RateLimitConfigError } from '../../core/errors.js';
import { parseOption, text } from '../../core/options.js';
import type { AddressedRequest } from './client-addresses.js';

/** The client address of each request that was passed to a policy's function, for `byIp` to return. */
const addresses = new WeakMap<object, string>();
/**
 * The name of each key function that this package made, such as `byIp`. It tells them from the app's own
 * functions.
 */
const descriptions = new WeakMap<object, string>([[byIp, 'byIp']]);

export function rememberAddress(req: unknown, address: string): void {
  if (typeof req === 'object' && req !== null) addresses.set(req, address);
}

/**
 * The default `keyFunction`. It returns the client's address, following `trustProxy` and `ipv6Prefix`. You can
 * also call it inside any function of a policy, for example to combine the address with a user name.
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

/**
 * Returns a text such as `byHeader("x-api-key")` for a key function that this package made, and otherwise
 * undefined.
 */
export function describeKeyFunction(value: unknown): string | undefined {
  return descriptions.get(value as object);
}

export function isByIp({ keyFunction }: { readonly keyFunction: unknown }): boolean {
  return !keyFunction || keyFunction === byIp;
}
