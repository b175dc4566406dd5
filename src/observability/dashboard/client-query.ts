import { RateLimitConfigError } from '../../core/errors.js';
import { flag, parseOptions, type Parsers, seconds, text } from '../../core/options.js';

export const QUERY_LOCATION = 'the dashboard';
const MAX_CLIENT_LENGTH = 16_384;

/** The body of a look-up, reset, block or unblock. */
export interface ClientQuery {
  /** An address, a key, the fingerprint of a key that is being tracked, or a text for the `clientFinder`. */
  readonly client: string;
  /** Takes `client` as a key, to the letter, even if it looks like something else. */
  readonly asKey?: boolean;
  /** `client` is a label from one of the page's lists, which names one client and needs no search. */
  readonly listed?: boolean;
  /** The `id` of one budget to change. Default: all. */
  readonly budget?: string;
  /** How long to block. */
  readonly seconds?: number;
}

/** A message here never repeats the client, which may be a secret. */
const PARSERS: Parsers<ClientQuery> = {
  client: (value) => {
    const client = typeof value === 'number' ? String(value) : value;
    if (typeof client === 'string' && client.trim() !== '' && client.length <= MAX_CLIENT_LENGTH)
      return client;
    throw new RateLimitConfigError(
      `Give an IP address, a fingerprint, or a key of at most ${MAX_CLIENT_LENGTH} characters.`,
    );
  },
  asKey: flag,
  listed: flag,
  budget: text,
  seconds: seconds(1),
};

export function assertNamesClient(body: unknown): asserts body is Record<string, unknown> {
  if (typeof body !== 'object' || body === null || !('client' in body))
    throw new RateLimitConfigError('Send JSON with a client. The app must parse JSON bodies on this route.');
}

export function parseQuery(body: unknown): ClientQuery {
  assertNamesClient(body);
  return parseOptions(PARSERS, body, QUERY_LOCATION) as ClientQuery;
}
