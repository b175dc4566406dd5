import { RateLimitConfigError } from '../../core/errors.js';
import { flag, parseOptions, type Parsers, seconds, text } from '../../core/options.js';

export const QUERY_LOCATION = 'the dashboard';
const MAX_CLIENT_LENGTH = 16_384;

/** The body of a look-up, reset, block or unblock. */
export interface ClientQuery {
  /** An address, a key, the fingerprint of a key that is being tracked, or a text for the `clientFinder`. */
  readonly client: string;
  /** Treats `client` as a key exactly as typed, even if it looks like an address or a fingerprint. */
  readonly asKey?: boolean;
  /** True if `client` is a label from one of the page's lists, and so already names exactly one client. */
  readonly listed?: boolean;
  /** The `id` of the one budget to change. Without it, all of the client's budgets are changed. */
  readonly budget?: string;
  /** For a block, its length in seconds. */
  readonly seconds?: number;
}

/** Validates the fields of a `ClientQuery`. No error message quotes `client`, because it may be a secret key. */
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
