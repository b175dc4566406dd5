import proxyAddr from 'proxy-addr';
import { type Parser, type Parsers, toFlag, toNumber, wholeNumber } from '../../core/options.js';

/** Tests an address, `hop` steps away from the socket. */
export type AddressTest = (address: string, hop: number) => boolean;

const addressList: Parser<AddressTest | undefined> = (value, reject) => {
  const entries = typeof value === 'string' ? value.split(',').filter((entry) => entry.trim()) : value;
  try {
    const ranges = (entries as string[]).map((entry) => entry.trim());
    return ranges.length > 0 ? proxyAddr.compile(ranges) : undefined;
  } catch {
    return reject("Use a list of addresses or CIDRs, such as ['10.0.0.0/8'].");
  }
};

const trustedProxies: Parser<AddressTest | undefined> = (value, reject) => {
  const rejectAny = (): never =>
    reject("Use true, false, a number of hops, or a list of addresses or CIDRs, such as ['10.0.0.0/8'].");
  const flag = toFlag(value);
  if (flag === undefined && Number.isNaN(toNumber(value)))
    return addressList(value, rejectAny) ?? (() => false);
  const hops = flag === undefined ? wholeNumber(0, 100)(value, rejectAny) : Number(flag);
  return (_address, hop) => hop < hops;
};

export interface AddressOptions {
  readonly trustProxy: AddressTest | undefined;
  readonly exempt: AddressTest | undefined;
  readonly ipv6Prefix: number;
}

export const ADDRESS_DEFAULTS: AddressOptions = { trustProxy: undefined, exempt: undefined, ipv6Prefix: 56 };

export const ADDRESS_PARSERS: Parsers<AddressOptions> = {
  trustProxy: trustedProxies,
  exempt: addressList,
  ipv6Prefix: wholeNumber(1, 128),
};
