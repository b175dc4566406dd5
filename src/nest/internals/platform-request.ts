/** What gives an app's requests their `ip`. Express publishes it. Fastify has it only behind a symbol. */
export function requestPrototypeOf(platformApp: unknown): object | null {
  const app = Object(platformApp);
  const key = Object.getOwnPropertySymbols(app).find(({ description }) => description === 'fastify.Request');
  return (key ? app[key].prototype : app.request) ?? null;
}
