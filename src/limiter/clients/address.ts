import { isIPv4, isIPv6 } from 'node:net';
import ipaddr from 'ipaddr.js';

/** The address used for a peer that has none, such as one on a Unix socket. */
export const UNKNOWN_ADDRESS = 'unknown';

const MAPPED_IPV4 = '::ffff:';

/**
 * Returns the standard spelling of an IP address, or undefined if the text is not one. It strips the ports,
 * brackets and zones that proxies add, and unwraps an IPv4 address that is written as IPv6.
 */
export function canonicalAddress(text: string | undefined): string | undefined {
  if (text === undefined || text.length > 100) return undefined;
  const plain = text.startsWith(MAPPED_IPV4) ? text.slice(MAPPED_IPV4.length) : text;
  if (isIPv4(plain)) return plain;

  const [, bracketed, dotted] = /^(?:\[(.+)\]|(?:::ffff:)?(\d+\.\d+\.\d+\.\d+))(?::\d+)?$/i.exec(text) ?? [];
  const host = (bracketed ?? dotted ?? text).replace(/%.*/, '');
  const isAddress = dotted ? ipaddr.IPv4.isValid(host) : isIPv6(host);
  if (!isAddress) return undefined;
  const address = ipaddr.parse(host);
  return (address instanceof ipaddr.IPv6 && ipv4Within(address)) || address.toString();
}

/** Prefixes whose last 32 bits are an IPv4 address: mapped, translated (SIIT) and NAT64. */
const TRANSLATED = ['::ffff:0:0/96', '::ffff:0:0:0/96', '64:ff9b::/96'].map((range) =>
  ipaddr.IPv6.parseCIDR(range),
);
const LOCAL_NAT64 = ipaddr.IPv6.parseCIDR('64:ff9b:1::/48');

/**
 * Returns the IPv4 address that a translated or tunnelled IPv6 address contains, if any. Grouping such
 * addresses by IPv6 prefix would give many clients one budget, or one client many.
 */
function ipv4Within(address: ipaddr.IPv6): string | undefined {
  const { parts } = address;
  const isTranslated =
    TRANSLATED.some((range) => address.match(range)) ||
    (address.match(LOCAL_NAT64) && parts[4] === 0 && parts[5] === 0);
  if (isTranslated) return ipv4Of(parts[6], parts[7]);
  // Ignore a private IPv4 address in a tunnel address. The client can choose those bits, and could otherwise
  // pose as a trusted proxy or an exempt network.
  const tunnelled = tunnelEndOf(parts);
  return tunnelled && !isPrivateAddress(tunnelled) ? tunnelled : undefined;
}

/**
 * Returns the IPv4 address in a 6to4, Teredo or IPv4-compatible address. Teredo stores it with its bits
 * inverted.
 */
function tunnelEndOf(parts: readonly number[]): string | undefined {
  if (parts[0] === 0x2002) return ipv4Of(parts[1], parts[2]);
  if (parts[0] === 0x2001 && parts[1] === 0) return ipv4Of(parts[6] ^ 0xffff, parts[7] ^ 0xffff);
  return parts.findIndex((part) => part !== 0) === 6 ? ipv4Of(parts[6], parts[7]) : undefined;
}

function ipv4Of(high: number, low: number): string {
  return `${high >> 8}.${high & 0xff}.${low >> 8}.${low & 0xff}`;
}

/**
 * Returns the canonical address in a client's label or in typed text, ignoring an IPv6 prefix length such as
 * `/56`.
 */
export function addressIn(label: string): string | undefined {
  return canonicalAddress(label.trim().replace(/^([^/]*:[^/:]*)\/\d+$/, '$1'));
}

/**
 * Returns the group of addresses that share a budget with this one. An IPv4 address is its own group. An IPv6
 * address is grouped by its prefix, because one subscriber controls a whole prefix.
 */
export function addressGroup(address: string, ipv6Prefix: number): string {
  if (!address.includes(':') || address === '::1' || ipv6Prefix === 128) return address;
  return `${ipaddr.IPv6.networkAddressFromCIDR(`${address}/${ipv6Prefix}`).toString()}/${ipv6Prefix}`;
}

/** Returns the first and last address of an IPv6 prefix. For a single address, it returns only that address. */
export function endsOf(group: string): string[] {
  if (!group.includes('/')) return [group];
  return [ipaddr.IPv6.networkAddressFromCIDR(group), ipaddr.IPv6.broadcastAddressFromCIDR(group)].map(String);
}

export function isPrivateAddress(address: string): boolean {
  return ['loopback', 'private', 'uniqueLocal', 'linkLocal', 'carrierGradeNat'].includes(
    ipaddr.parse(address).range(),
  );
}
