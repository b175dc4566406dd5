import type { IncomingMessage, ServerResponse } from 'node:http';
import type { HttpResponse } from '../../http/headers.js';
import { fastifyFieldOf } from './platform-request.js';
import { warnOfMissing } from './wrappers.js';

/** Gets the platform's own request and response. */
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
 * `use` would put it behind the middleware of an instance that the app brought, and would fix the routing
 * settings before `main.ts` could choose them.
 */
export function runFirstInExpress(app: ExpressApp, middleware: Middleware): void {
  const { handle } = app;
  if (typeof handle !== 'function')
    return warnOfMissing("Express's app.handle", 'edgeLimits will not limit HTTP requests.');
  app.handle = (req, res, ...rest) => {
    // These are Express's own first steps. They give the request its `ip`, `path` and the rest.
    Object.setPrototypeOf(req, app.request);
    req.originalUrl ??= req.url;
    middleware(req, res, () => handle.call(app, req, res, ...rest));
  };
}

/** `addHook` adds to the end, and Nest adds the hook that runs all middleware before it makes any provider. */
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
