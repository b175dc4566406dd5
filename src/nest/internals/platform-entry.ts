import type { IncomingMessage, ServerResponse } from 'node:http';
import type { HttpResponse } from '../../http/headers.js';
import { fastifyFieldOf } from './platform-request.js';
import { warnOfMissing } from './wrappers.js';

/** A function that gets Express's or Fastify's own request and response, and calls `next` to continue. */
type Middleware = (req: object, response: HttpResponse, next: () => void) => void;

interface ExpressApp {
  readonly request: object;
  handle(req: IncomingMessage & { originalUrl?: string }, res: ServerResponse, ...rest: unknown[]): void;
}

interface FastifyApp {
  addHook(name: 'onRequest', hook: Middleware): unknown;
  after(listener: () => void): unknown;
}

/**
 * Runs `middleware` before everything else in Express, by wrapping `app.handle`. `app.use` would put it behind existing
 * middleware, and would freeze the routing settings before `main.ts` could change them.
 */
export function runFirstInExpress(app: ExpressApp, middleware: Middleware): void {
  const { handle } = app;
  if (typeof handle !== 'function')
    return warnOfMissing("Express's app.handle", 'edgeLimits will not limit HTTP requests.');
  app.handle = (req, res, ...rest) => {
    // Do Express's own first steps early, so that the request already has `ip`, `path` and `originalUrl`.
    Object.setPrototypeOf(req, app.request);
    req.originalUrl ??= req.url;
    middleware(req, res, () => handle.call(app, req, res, ...rest));
  };
}

/**
 * Adds `middleware` as an `onRequest` hook and moves it to the front. Otherwise it would follow the hook in which Nest
 * runs all middleware, which Nest adds earlier.
 */
export function runFirstInFastify(app: FastifyApp, middleware: Middleware): void {
  app.addHook('onRequest', middleware);
  app.after(() => {
    const { onRequest } = Object(fastifyFieldOf(app, 'hooks')) as { onRequest?: Middleware[] };
    if (!onRequest?.includes(middleware))
      return warnOfMissing(
        "Fastify's list of hooks",
        'edgeLimits will be checked after middleware, not before.',
      );
    onRequest.unshift(...onRequest.splice(onRequest.indexOf(middleware), 1));
  });
}
