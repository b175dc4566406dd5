import { invalid } from '../core/errors.js';

/**
 * Creates the error for an argument that is not the expected client. It shows only the value's type, because a URL or
 * options may hold a password.
 */
export function wrongClient(name: string, client: unknown, location: string, fix: string): Error {
  return invalid(name, client && (Object(client).constructor?.name ?? typeof client), location, fix);
}
