import { isIPv4, isIPv6 } from 'node:net';
import ipaddr from 'ipaddr.js';

/** Stands for a peer with no address, such as a Unix socket. */
export const UNKNOWN_ADDRESS = 'unknown';

const MAPPED_IPV4 = '::ffff:';

/**
 * The one spelling of an address, or undefined if the text is none. Proxies add ports, brackets and
 * zones, and a dual-stack socket reports IPv4 peers as IPv6.
 */
export function canonicalAddress(text: string | undefined): string | undefined {
  if (text === undefined || text.length > 100) return undefined;
  const plain = text.startsWith(MAPPED_IPV4) ? text.slice(MAPPED_IPV4.length) : text;
  if (isIPv4(plain)) return plain;

  const [, bracketed, dotted] = /^(?:\[(.+)\]|(?:::ffff:)?(\d+\.\d+\.\d+\.\d+))(?::\d+)?$/i.exec(text) ?? [];
  const host = (bracketed ?? dotted ?? text).replace(/%.*/, '');
  const isAddress = dotted ? ipaddr.IPv4.isValid(host) : isIPv6(host);
  return isAddress ? ipaddr.process(host).toString() : undefined;
}

/** The address in a client's label, or in what someone typed. An IPv6 client is shown as its prefix. */
export function addressIn(label: string): string | undefined {
  return canonicalAddress(label.trim().replace(/^([^/]*:[^/:]*)\/\d+$/, '$1'));
}

/** What shares a budget with a canonical address: an IPv6 subscriber holds a whole prefix. */
export function addressGroup(address: string, ipv6Prefix: number): string {
  if (!address.includes(':') || address === '::1' || ipv6Prefix === 128) return address;
  return `${ipaddr.IPv6.networkAddressFromCIDR(`${address}/${ipv6Prefix}`).toString()}/${ipv6Prefix}`;
}

/** The first and last address of a group. */
export function endsOf(group: string): string[] {
  if (!group.includes('/')) return [group];
  return [ipaddr.IPv6.networkAddressFromCIDR(group), ipaddr.IPv6.broadcastAddressFromCIDR(group)].map(String);
}

export function isPrivateAddress(address: string): boolean {
  return ['loopback', 'private', 'uniqueLocal', 'linkLocal', 'carrierGradeNat'].includes(
    ipaddr.parse(address).range(),
  );
}
