import proxyAddr from 'proxy-addr';
import { invalid } from '../../core/errors.js';
import { type Parser, type Parsers, toFlag, toNumber, wholeNumber } from '../../core/options.js';

/**
 * Tests whether an address is trusted or exempt. `hop` is 0 for the socket's peer, 1 for the address before it,
 * and so on.
 */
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

const trustNobody: AddressTest = () => false;

const trustedProxies: Parser<AddressTest | undefined> = (value, reject) => {
  const rejectAny = (): never =>
    reject("Use true, false, a number of hops, or a list of addresses or CIDRs, such as ['10.0.0.0/8'].");
  const flag = toFlag(value);
  if (flag === undefined && Number.isNaN(toNumber(value)))
    return addressList(value, rejectAny) ?? trustNobody;
  const hops = flag === undefined ? wholeNumber(0, 100)(value, rejectAny) : Number(flag);
  return hops === 0 ? trustNobody : (_address, hop) => hop < hops;
};

/**
 * Parses the `clientIpHeader` option. It returns the name in lower case, which is how Node stores request
 * headers.
 */
const clientIpHeader: Parser<string> = (value, reject) => {
  const name = typeof value === 'string' ? value.trim().toLowerCase() : '';
  if (!/^[\w.-]+$/.test(name)) return reject("Use a header's name, such as 'CF-Connecting-IP'.");
  if (name === 'x-forwarded-for') return reject('Leave it out: trustProxy alone reads that header.');
  if (name === 'forwarded') return reject("Use a header that holds only an address, such as 'X-Real-IP'.");
  return name;
};

export interface AddressOptions {
  readonly trustProxy: AddressTest | undefined;
  readonly clientIpHeader: string | undefined;
  readonly exempt: AddressTest | undefined;
  readonly ipv6Prefix: number;
}

export const ADDRESS_DEFAULTS: AddressOptions = {
  trustProxy: undefined,
  clientIpHeader: undefined,
  exempt: undefined,
  ipv6Prefix: 56,
};

export const ADDRESS_PARSERS: Parsers<AddressOptions> = {
  trustProxy: trustedProxies,
  clientIpHeader,
  exempt: addressList,
  ipv6Prefix: wholeNumber(1, 128),
};

export function assertHeaderHasProxy({ clientIpHeader, trustProxy }: AddressOptions, location: string): void {
  if (!clientIpHeader || (trustProxy && trustProxy !== trustNobody)) return;
  const fix = "Anyone can send that header, so set trustProxy to your proxy's addresses, or to true.";
  throw invalid('clientIpHeader', clientIpHeader, location, fix);
}
