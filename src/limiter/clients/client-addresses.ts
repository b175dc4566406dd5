import type { IncomingMessage } from 'node:http';
import proxyAddr from 'proxy-addr';
import { type AddressOptions, type AddressTest, assertHeaderHasProxy } from './address-options.js';
import { addressGroup, canonicalAddress, isPrivateAddress, UNKNOWN_ADDRESS } from './address.js';
import { hasHungUp } from './hang-ups.js';

/** The parts of a request, or of a WebSocket handshake, that tell where it came from. */
export interface AddressedRequest {
  /** The client's address according to the platform's own proxy setting. */
  readonly ip?: string;
  readonly headers?: IncomingMessage['headers'];
  readonly socket?: { readonly remoteAddress?: string };
}

/** Works out a request's client address, following the `trustProxy`, `clientIpHeader` and `ipv6Prefix` options. */
export class ClientAddresses {
  private checkedForProxy = false;

  constructor(
    private readonly options: AddressOptions & { readonly location: string },
    private readonly warn: (message: string) => void,
  ) {
    assertHeaderHasProxy(options, options.location);
  }

  /**
   * Returns the client's IP address, or undefined if the peer hung up before it was read. Do not serve such a
   * request, since it cannot be counted against its client.
   */
  addressOf(req: AddressedRequest): string | undefined {
    const address = this.resolve(req);
    return address === UNKNOWN_ADDRESS && hasHungUp(req.socket) ? undefined : address;
  }

  private resolve(req: AddressedRequest): string {
    const { trustProxy, clientIpHeader } = this.options;
    const named = clientIpHeader && addressInHeader(req.headers?.[clientIpHeader]);
    if (named && trustsPeer(trustProxy!, req)) return named;

    const forwardedFor = req.headers?.['x-forwarded-for'];
    const peer = req.socket?.remoteAddress;
    if (forwardedFor === undefined) {
      return canonicalAddress(trustProxy ? (peer ?? req.ip) : (req.ip ?? peer)) ?? UNKNOWN_ADDRESS;
    }
    if (trustProxy) {
      return firstUntrusted(chainOf(forwardedFor, peer), (address, hop) =>
        hop === 0 ? trustsPeer(trustProxy, req, address) : trustProxy(address, hop),
      );
    }

    const { ip = peer } = req;
    if (ip === peer && !this.checkedForProxy && (peer !== undefined || !hasHungUp(req.socket)))
      this.warnOfIgnoredProxy(canonicalAddress(peer));
    const address = canonicalAddress(ip);
    if (address) return address;
    // The platform's `req.ip` is an `X-Forwarded-For` entry that is not a valid address. Follow the chain
    // towards that entry, and use the last valid address before it.
    const chain = chainOf(forwardedFor, peer);
    return firstUntrusted(chain, (_address, hop) => hop < chain.indexOf(ip));
  }

  /** Returns the address, or for IPv6 its prefix. All requests with the same result share a budget. */
  groupOf(address: string): string {
    return addressGroup(address, this.options.ipv6Prefix);
  }

  isExempt(address: string): boolean {
    return this.options.exempt?.(address, 0) ?? false;
  }

  private warnOfIgnoredProxy(peer: string | undefined): void {
    if (peer !== undefined && !isPrivateAddress(peer)) return;
    this.checkedForProxy = true;
    this.warn(
      `X-Forwarded-For from ${peer ?? 'a local socket'} was ignored, because no proxy is trusted. If that is your ` +
        'proxy, all its clients share its budget, or its exemption: set trustProxy. If it is not, set trustProxy: false.',
    );
  }
}

/**
 * Whether the socket's peer is a trusted proxy. A peer on a Unix socket has no address, and is tested as
 * loopback. A TCP peer that lost its address by hanging up is not, since it could be anybody.
 */
function trustsPeer(
  isTrusted: AddressTest,
  { socket }: AddressedRequest,
  peer = canonicalAddress(socket?.remoteAddress) ?? UNKNOWN_ADDRESS,
): boolean {
  const isLocal = socket?.remoteAddress === undefined && !hasHungUp(socket);
  return isLocal ? isTrusted('127.0.0.1', 0) || isTrusted('::1', 0) : isTrusted(peer, 0);
}

/**
 * Returns the address in a header such as `X-Real-IP`. Of several values it takes the last, which the nearest
 * proxy added.
 */
function addressInHeader(value: string | string[] | undefined): string | undefined {
  const text = value?.toString().split(',').at(-1)?.trim();
  // If the text is no address, try it without a final port. CloudFront appends one to IPv6 addresses with no
  // brackets.
  return canonicalAddress(text) ?? canonicalAddress(text?.replace(/:\d+$/, ''));
}

/** Lists the socket's peer, and then the entries of `X-Forwarded-For` from the nearest to the farthest. */
function chainOf(forwardedFor: string | string[], remoteAddress: string | undefined): (string | undefined)[] {
  const request = { headers: { 'x-forwarded-for': String(forwardedFor) }, socket: { remoteAddress } };
  return proxyAddr.all(request as unknown as IncomingMessage);
}

/**
 * Returns the first address in the chain that is not a trusted proxy. If the chain ends, or the next entry is
 * not a valid address, it returns the last valid one.
 */
function firstUntrusted(chain: readonly (string | undefined)[], isTrusted: AddressTest): string {
  let address = canonicalAddress(chain[0]) ?? UNKNOWN_ADDRESS;
  for (let hop = 0; isTrusted(address, hop); hop++) {
    const next = canonicalAddress(chain[hop + 1]);
    if (!next) break;
    address = next;
  }
  return address;
}
