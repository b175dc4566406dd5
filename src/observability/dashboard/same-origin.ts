import type { IncomingHttpHeaders } from 'node:http';

/**
 * Whether a request is not one that another origin's page made. It goes by headers that a page cannot set, so
 * it holds whatever the app's CORS setting is. Browsers send `Sec-Fetch-Site` only over HTTPS and to localhost;
 * elsewhere, `Origin` is on every POST and on every response that another origin could read.
 */
export function isSameOrigin({ 'sec-fetch-site': site, origin, host }: IncomingHttpHeaders): boolean {
  if (site !== undefined) return site === 'same-origin' || site === 'none';
  return origin === undefined || (URL.canParse(origin) && new URL(origin).host === host);
}
