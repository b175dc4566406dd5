import type { Limit } from '../../core/policy.js';
import { HeaderWriter } from '../../http/headers.js';
import type { Settings } from '../settings.js';
import type { Operation } from './operations.js';

type Responses = Operation['responses'];
type Response = Exclude<Responses[string], { $ref: string } | undefined>;
type Headers = NonNullable<Response['headers']>;

export const BODY_SCHEMA_NAME = 'RateLimitErrorBody';

export const BODY_SCHEMA = {
  type: 'object',
  required: ['statusCode', 'error', 'message', 'retryAfterSeconds', 'policy'],
  properties: {
    statusCode: { type: 'integer', example: 429 },
    error: { type: 'string', example: 'Too Many Requests' },
    message: { type: 'string' },
    retryAfterSeconds: { type: 'integer', description: 'Seconds to wait before retrying.' },
    policy: { type: 'string', description: 'The limit that refused the request.' },
    exceedsMaximum: {
      type: 'boolean',
      description:
        'Present if the request costs more than a limit ever allows, so that waiting will not help.',
    },
  },
};

/**
 * Returns an operation's responses with 429, 503 and the headers added. It copies them, as Swagger shares the
 * originals.
 */
export function responsesWithLimits(
  responses: Responses,
  limits: readonly Limit[],
  settings: Settings,
): Responses {
  const hasMaximum = limits.some(({ maxRequests }) => maxRequests !== Infinity);
  const ofLimits = hasMaximum ? limitHeaders(settings) : {};
  const refusals: Record<string, Response> = {};
  // Document the standard 429 body only without an `exceptionFactory`, whose body is unknown.
  if (hasMaximum) refusals[429] = refusal('A rate limit was exceeded.', !settings.exceptionFactory);
  if (settings.storage !== 'memory' && limits.some(({ onStoreError }) => onStoreError === 'deny'))
    refusals[503] = refusal('The rate limit cannot be checked right now.', true);

  return Object.fromEntries(
    Object.entries({ ...refusals, ...responses }).map(([status, own]) => {
      if (!own || status.startsWith('x-') || '$ref' in own) return [status, own];
      const standard = refusals[status] as Response | undefined;
      const response = { ...standard, ...own, description: own.description || (standard?.description ?? '') };
      const headers = mergeHeaders({ ...ofLimits, ...standard?.headers }, own.headers);
      return [status, Object.keys(headers).length > 0 ? { ...response, headers } : response];
    }),
  );
}

function refusal(description: string, hasStandardBody: boolean): Response {
  const schema = { $ref: `#/components/schemas/${BODY_SCHEMA_NAME}` };
  return {
    description,
    headers: { 'Retry-After': header('integer', 'Seconds to wait before retrying.') },
    ...(hasStandardBody && { content: { 'application/json': { schema } } }),
  };
}

function limitHeaders(settings: Settings): Headers {
  const { names } = new HeaderWriter(settings);
  return {
    ...(names && {
      [names.limit]: header('integer', 'The budget of the tightest limit.'),
      [names.remaining]: header('integer', 'What is left of that budget.'),
      [names.reset]: header('integer', 'When more of it arrives, in Unix seconds.'),
    }),
    ...(settings.ietfHeaders && {
      'RateLimit-Policy': header('string', 'Each limit, with its budget (q) and its window in seconds (w).'),
      RateLimit: header(
        'string',
        'Each limit, with what is left (r) and the seconds until more arrives (t).',
      ),
    }),
  };
}

function header(type: 'integer' | 'string', description: string): Headers[string] {
  return { description, schema: { type } };
}

/** Adds headers to the app's own, except those that it already documents under the same name in any case. */
function mergeHeaders(added: Headers, own: Headers = {}): Headers {
  const taken = Object.keys(own).map((name) => name.toLowerCase());
  const missing = Object.entries(added).filter(([name]) => !taken.includes(name.toLowerCase()));
  return { ...own, ...Object.fromEntries(missing) };
}
