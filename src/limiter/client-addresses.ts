import type { IncomingMessage } from 'node:http';
import proxyAddr from 'proxy-addr';
import { flag, type Parser, toNumber, wholeNumber } from '../core/options.js';
import { addressGroup, canonicalAddress, isPrivateAddress } from './address.js';
import { clientOfAddress } from './client.js';

/** Stands for a peer with no address, such as a Unix socket or a connection that has closed. */
const UNKNOWN_ADDRESS = 'unknown';

/** The parts of a request, or of a WebSocket handshake, that tell where it came from. */
export interface AddressedRequest {
  /** The client's address according to the platform's own proxy setting. */
  readonly ip?: string;
  readonly headers?: IncomingMessage['headers'];
  readonly socket?: { readonly remoteAddress?: string };
}

/** Tests an address, `hop` steps away from the socket. */
export type AddressTest = (address: string, hop: number) => boolean;

export const addressList: Parser<AddressTest | undefined> = (value, reject) => {
  const entries = typeof value === 'string' ? value.split(',').filter((entry) => entry.trim()) : value;
  try {
    const ranges = (entries as string[]).map((entry) => entry.trim());
    return ranges.length > 0 ? proxyAddr.compile(ranges) : undefined;
  } catch {
    return reject("Use a list of addresses or CIDRs, such as ['10.0.0.0/8'].");
  }
};

export const trustedProxies: Parser<AddressTest> = (value, reject) => {
  const rejectAny = (): never =>
    reject("Use true, false, a number of hops, or a list of addresses or CIDRs, such as ['10.0.0.0/8'].");
  const isFlag = ['true', 'false'].includes(String(value));
  if (!isFlag && Number.isNaN(toNumber(value))) return addressList(value, rejectAny) ?? (() => false);
  const hops = isFlag ? Number(flag(value, rejectAny)) : wholeNumber(0, 100)(value, rejectAny);
  return (_address, hop) => hop < hops;
};

export interface AddressOptions {
  readonly trustProxy: AddressTest | undefined;
  readonly exempt: AddressTest | undefined;
  readonly ipv6Prefix: number;
}

/** Finds out which address a request comes from, and which client that is. */
export class ClientAddresses {
  private checkedForProxy = false;

  constructor(
    private readonly options: AddressOptions,
    private readonly warn: (message: string) => void,
  ) {}

  addressOf(req: AddressedRequest): string {
    const forwardedFor = req.headers?.['x-forwarded-for'];
    const peer = req.socket?.remoteAddress;
    if (forwardedFor === undefined) {
      return (
        canonicalAddress(this.options.trustProxy ? (peer ?? req.ip) : (req.ip ?? peer)) ?? UNKNOWN_ADDRESS
      );
    }
    if (this.options.trustProxy) return follow(chainOf(forwardedFor, peer), this.options.trustProxy);

    const { ip = peer } = req;
    if (ip === peer && !this.checkedForProxy) this.warnOfIgnoredProxy(canonicalAddress(peer));
    const address = canonicalAddress(ip);
    if (address) return address;
    // The platform believed an entry that is no address. Go as far as it did, and stop short of that.
    const chain = chainOf(forwardedFor, peer);
    return follow(chain, (_address, hop) => hop < chain.indexOf(ip));
  }

  /** The address, or for IPv6 the prefix, whose requests share a budget. */
  groupOf(address: string): string {
    return addressGroup(address, this.options.ipv6Prefix);
  }

  clientOf(address: string): string {
    return clientOfAddress(this.groupOf(address));
  }

  isExempt(address: string): boolean {
    return this.options.exempt?.(address, 0) ?? false;
  }

  private warnOfIgnoredProxy(peer: string | undefined): void {
    if (peer !== undefined && !isPrivateAddress(peer)) return;
    this.checkedForProxy = true;
    this.warn(
      `X-Forwarded-For from ${peer ?? 'a local socket'} was ignored, because no proxy is trusted. If that is your ` +
        'proxy, all its clients share one budget: set trustProxy. If it is not, set trustProxy: false.',
    );
  }
}

/** The peer, then the entries of `X-Forwarded-For` from the nearest to the farthest. */
function chainOf(forwardedFor: string | string[], remoteAddress: string | undefined): (string | undefined)[] {
  const request = { headers: { 'x-forwarded-for': String(forwardedFor) }, socket: { remoteAddress } };
  return proxyAddr.all(request as unknown as IncomingMessage);
}

/** The first hop that is not trusted. An entry that is no address counts as the proxy that sent it. */
function follow(chain: readonly (string | undefined)[], isTrusted: AddressTest): string {
  let address = canonicalAddress(chain[0]) ?? UNKNOWN_ADDRESS;
  for (let hop = 0; isTrusted(address, hop); hop++) {
    const next = canonicalAddress(chain[hop + 1]);
    if (!next) break;
    address = next;
  }
  return address;
}
