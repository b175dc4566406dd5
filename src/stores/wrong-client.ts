import { invalid } from '../core/errors.js';

/** The error for an argument that is not the client it should be. URLs and options hold passwords, so only its kind is shown. */
export function wrongClient(name: string, client: unknown, location: string, fix: string): Error {
  return invalid(name, client && (Object(client).constructor?.name ?? typeof client), location, fix);
}
