import type { IncomingHttpHeaders } from 'node:http';
import { type CanActivate, ForbiddenException } from '@nestjs/common';
import { byIp } from '../../limiter/clients/key-functions.js';

interface BrowserRequest {
  readonly method?: string;
  readonly headers?: IncomingHttpHeaders;
}

/**
 * The `keyFunction` of the dashboard's policy. It keeps other sites from using up an operator's budget of failed
 * requests. A same-origin request is counted by IP. A link followed from another site may carry a password guess, so it
 * is counted too, but in a separate budget. Any other cross-origin request throws, and nothing is charged.
 */
export function byIpAndOrigin(req: BrowserRequest): string | undefined {
  return classifyOrigin(req) === 'link' ? `link from ${byIp(req)}` : undefined;
}

/**
 * Rejects cross-origin requests with a 403, before the app's guards run. `byIpAndOrigin` checks this too, but is not
 * called for an exempt address.
 */
export const sameOriginGuard: CanActivate = {
  canActivate(context) {
    classifyOrigin(context.switchToHttp().getRequest());
    return true;
  },
};

function classifyOrigin({ method, headers = {} }: BrowserRequest): 'sameOrigin' | 'link' {
  if (isSameOrigin(headers)) return 'sameOrigin';
  if (method === 'GET' && isNavigation(headers)) return 'link';
  throw new ForbiddenException(
    'This request came from another origin, or through a proxy that changed its Host.',
  );
}

/**
 * Whether a request came from the dashboard's own page, or from no page at all. It reads only headers that a page
 * cannot forge, so the app's CORS setting does not matter. Browsers send `Sec-Fetch-Site` only over HTTPS and to
 * localhost. Elsewhere they send `Origin` with every POST, and with every request whose response another origin could
 * read.
 */
function isSameOrigin({ 'sec-fetch-site': site, origin, referer, host }: IncomingHttpHeaders): boolean {
  if (site !== undefined) return site === 'same-origin' || site === 'none';
  const source = origin ?? referer;
  return source === undefined || (URL.canParse(source) && new URL(source).host === host);
}

/** Whether the browser is loading this URL as a page. The site that linked to it cannot read that response. */
function isNavigation({ 'sec-fetch-dest': destination, origin, accept }: IncomingHttpHeaders): boolean {
  if (destination !== undefined) return destination === 'document';
  return origin === undefined && !!accept?.startsWith('text/html');
}
