import proxyAddr from 'proxy-addr';
import { flag, type Parser, toNumber, wholeNumber } from '../core/options.js';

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

export const trustedProxies: Parser<AddressTest | undefined> = (value, reject) => {
  // A blank environment variable is unset.
  if (typeof value === 'string' && value.trim() === '') return undefined;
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
