import type { Limit } from '../../core/policy.js';

/** A search of a request's input stops at this depth, since a body can be nested without end, or be circular. */
const MAX_DEPTH = 4;

/**
 * Warns that a `keyFunction` returned something that is neither a key nor a way to say "none", such as a whole
 * user. A value that the client sent, as in `{ "email": {} }`, is no mistake of the app's.
 */
export function unusableKey({ name }: Limit, result: unknown, req: unknown): string[] {
  const { body, query, headers } = Object(req) as { body?: unknown; query?: unknown; headers?: object };
  const isMultipart = String(Object(headers)['content-type']).startsWith('multipart/');
  // Fastify's multipart plugin wraps each field in an object, whatever the client sent.
  const isWrappedField = isMultipart && Object(result).type === 'field';
  if (!isWrappedField && [body, query].some((input) => holds(input, result, MAX_DEPTH))) return [];
  // The value itself may be a secret, so only its type is shown.
  const type = typeof result === 'object' ? (Object(result).constructor?.name ?? 'Object') : typeof result;
  const fix = isWrappedField
    ? "Return the multipart field's value, as in req.body.email.value."
    : 'Return a string or a number, such as req.user.id, or undefined to count the address.';
  return [
    `keyFunction of the policy ${JSON.stringify(name)} returned a value of type ${type}, which is no key, ` +
      `so all users of an address share one budget. ${fix}`,
  ];
}

function holds(input: unknown, value: unknown, depth: number): boolean {
  if (depth === 0 || typeof input !== 'object' || input === null || ArrayBuffer.isView(input)) return false;
  return Object.values(input).some((each) => each === value || holds(each, value, depth - 1));
}
