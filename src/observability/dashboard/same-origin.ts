import type { IncomingHttpHeaders } from 'node:http';
import { type CanActivate, ForbiddenException } from '@nestjs/common';
import { byIp } from '../../limiter/clients/key-functions.js';

interface BrowserRequest {
  readonly method?: string;
  readonly headers?: IncomingHttpHeaders;
}

/**
 * The `keyFunction` of the dashboard's policy, by which no other site can spend an operator's budget. It
 * throws for a request that is turned away, so that nothing is charged. A link gets as far as the app's guard
 * and may carry a guess, so links have a budget, but one of their own.
 */
export function byIpAndOrigin(req: BrowserRequest): string | undefined {
  return classifyOrigin(req) === 'link' ? `link from ${byIp(req)}` : undefined;
}

/** Goes before the app's guards, and holds where the policy does not, as for an exempt address. */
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
 * Whether a request is not one that another origin's page made. It goes by headers that a page cannot forge, so
 * it holds whatever the app's CORS setting is. Browsers send `Sec-Fetch-Site` only over HTTPS and to localhost;
 * elsewhere, `Origin` is on every POST and on every response that another origin could read.
 */
function isSameOrigin({ 'sec-fetch-site': site, origin, referer, host }: IncomingHttpHeaders): boolean {
  if (site !== undefined) return site === 'same-origin' || site === 'none';
  const source = origin ?? referer;
  return source === undefined || (URL.canParse(source) && new URL(source).host === host);
}

/** Whether the response is for a tab to show. The page that asked for it cannot read it. */
function isNavigation({ 'sec-fetch-dest': destination, origin, accept }: IncomingHttpHeaders): boolean {
  if (destination !== undefined) return destination === 'document';
  return origin === undefined && !!accept?.startsWith('text/html');
}
