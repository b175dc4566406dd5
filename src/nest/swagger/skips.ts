import type { Limit } from '../../core/policy.js';

/** The part of a request that is the same for every call of an operation. */
export interface RequestLine {
  readonly method: string;
  readonly url: string;
}

/**
 * Whether a limit skips an operation's requests. Its `skip` is tried on a stand-in that has only the method and
 * the URL. Undefined if those do not settle it, as when `skip` reads a header, is async, or reads nothing.
 */
export function skipsOperation({ skip }: Limit, line: RequestLine | undefined): boolean | undefined {
  if (!skip) return false;
  if (!line) return undefined;
  const read: PropertyKey[] = [];
  const standIn = new Proxy(line, { get: (_line, key) => (read.push(key), Reflect.get(line, key)) });
  try {
    const result = skip(standIn, standIn);
    // An async function that needs more than the stand-in has rejects, and nothing else would handle that.
    if (result instanceof Promise) return void result.catch(() => {});
    return read.length > 0 && read.every((key) => Object.hasOwn(line, key)) ? Boolean(result) : undefined;
  } catch {
    return undefined;
  }
}
