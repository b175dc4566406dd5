import type { Limit } from '../../core/policy.js';

/** How deep `holds` searches a request's body or query, which can be nested very deeply, or be circular. */
const MAX_DEPTH = 4;

/**
 * Returns a warning that a `keyFunction` returned a value that cannot be a key, such as a whole user object. It
 * returns none if the value came from the request's body or query, as in `{ "email": {} }`, because then the
 * client is at fault and not the app.
 */
export function unusableKey({ name }: Limit, result: unknown, req: unknown): string[] {
  const { body, query, headers } = Object(req) as { body?: unknown; query?: unknown; headers?: object };
  const isMultipart = String(Object(headers)['content-type']).startsWith('multipart/');
  // Fastify's multipart plugin wraps every field in an object. Returning that is the app's mistake, though it
  // is in the body.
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
