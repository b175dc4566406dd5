// Polls the app for new figures, and shows a notice when they cannot be refreshed.
import type { Overview, RouteView } from '../../views.js';
import { CHANGED, noteAnswer } from './actions.js';
import { showBlocks } from './blocks.js';
import { refreshReport } from './lookup.js';
import { showOverrides } from './overrides.js';
import { showOverview } from './overview.js';
import { refreshKeepingScroll, show, refreshKeepingControls } from './render.js';
import { showRoutes } from './routes.js';
import { call, CallError } from './server.js';

const POLL_MS = 2000;
/**
 * The longer pause between polls after a 4xx answer. Such answers count against the dashboard's limit on failed
 * requests, which this pace never reaches.
 */
const POLL_AFTER_REFUSAL_MS = 15_000;
const SLOW_ANSWER_MS = 3000;

/** The last list of routes. It is fetched again only when the overview's `routesVersion` differs from `version`. */
let known: { readonly version: string; readonly routes: readonly RouteView[] } | undefined;
let refreshedAt: Date | undefined;
let latestRefresh = 0;

async function refresh(render: (update: () => void) => void): Promise<void> {
  const thisRefresh = ++latestRefresh;
  const overview = await call<Overview>('overview');
  const routes = known?.version === overview.routesVersion ? known.routes : await call<RouteView[]>('routes');
  if (thisRefresh !== latestRefresh) return;
  known = { version: overview.routesVersion, routes };
  refreshedAt = new Date();
  noteAnswer(overview.store.up);
  render(() => {
    showOverview(overview);
    showBlocks(overview.blocks);
    showOverrides(overview.overrides);
    showRoutes(routes, overview.overrides.listed);
  });
  await refreshReport(render);
}

function showTrouble(advice: string): void {
  const age = refreshedAt ? ` from ${refreshedAt.toLocaleTimeString()}` : '';
  document.body.classList.toggle('stale', advice !== '');
  show('trouble', advice && `These figures${age} are not live. ${advice}`);
}

async function poll(): Promise<void> {
  let waitMs = POLL_MS;
  const slowness = setTimeout(showTrouble, SLOW_ANSWER_MS, 'Waiting for the app to answer.');
  try {
    await refresh(refreshKeepingControls);
    showTrouble('');
  } catch (error) {
    known = undefined;
    // Stop polling once the operator is signed out, because each further poll would count as a failed request.
    if (error instanceof CallError && error.isSignedOut)
      return showTrouble('Reload the page to sign in again.');
    if (error instanceof CallError && error.status && error.status < 500) waitMs = POLL_AFTER_REFUSAL_MS;
    showTrouble(`${(error as Error).message} The page keeps trying.`);
  } finally {
    clearTimeout(slowness);
  }
  setTimeout(poll, waitMs);
}

// Refresh right after the operator's change. An error is ignored here, because the next poll will report it.
document.addEventListener(CHANGED, () => refresh(refreshKeepingScroll).catch(() => {}));
void poll();
