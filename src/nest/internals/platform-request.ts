/** Returns the prototype of the app's requests, which has the `ip` getter. Fastify keeps it behind a private symbol. */
export function requestPrototypeOf(platformApp: unknown): object | null {
  const app = Object(platformApp);
  return Object(fastifyFieldOf(app, 'Request')).prototype ?? app.request ?? null;
}

/** Reads a private field of a Fastify app, whose key is the symbol `fastify.<name>`. */
export function fastifyFieldOf(app: object, name: string): unknown {
  const key = Object.getOwnPropertySymbols(app).find(({ description }) => description === `fastify.${name}`);
  return key && Reflect.get(app, key);
}

/** Finds a request's response through its socket. Middleware on Fastify gets a request with no other link to it. */
export function responseOnSocketOf(request: { readonly socket?: object }): object | undefined {
  const response = Object(request.socket)._httpMessage as { req?: object } | undefined;
  return response?.req === request ? response : undefined;
}
