import type { Limit } from '../../core/policy.js';

/** The method and URL of an operation, which are the same for all of its requests. */
export interface RequestLine {
  readonly method: string;
  readonly url: string;
}

/**
 * Whether a limit skips all of an operation's requests. It calls `skip` with a fake request that has only the method
 * and URL. Undefined means unknown: `skip` read something else, read nothing, threw or is async.
 */
export function skipsOperation({ skip }: Limit, line: RequestLine | undefined): boolean | undefined {
  if (!skip) return false;
  if (!line) return undefined;
  const read: PropertyKey[] = [];
  const standIn = new Proxy(line, { get: (_line, key) => (read.push(key), Reflect.get(line, key)) });
  try {
    const result = skip(standIn, standIn);
    // An async `skip` gives no answer in time. Catch its rejection, which would otherwise be unhandled.
    if (result instanceof Promise) return void result.catch(() => {});
    return read.length > 0 && read.every((key) => Object.hasOwn(line, key)) ? Boolean(result) : undefined;
  } catch {
    return undefined;
  }
}
