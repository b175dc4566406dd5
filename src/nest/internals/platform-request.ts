/** What gives an app's requests their `ip`. Express publishes it. Fastify has it only behind a symbol. */
export function requestPrototypeOf(platformApp: unknown): object | null {
  const app = Object(platformApp);
  return Object(fastifyFieldOf(app, 'Request')).prototype ?? app.request ?? null;
}

/** What a Fastify app keeps behind the symbol of this name. */
export function fastifyFieldOf(app: object, name: string): unknown {
  const key = Object.getOwnPropertySymbols(app).find(({ description }) => description === `fastify.${name}`);
  return key && Reflect.get(app, key);
}

/** The response that Node is writing to a request. Middleware on Fastify gets a request with no other link to it. */
export function responseOnSocketOf(request: { readonly socket?: object }): object | undefined {
  const response = Object(request.socket)._httpMessage as { req?: object } | undefined;
  return response?.req === request ? response : undefined;
}
