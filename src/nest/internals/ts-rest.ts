import { copyDecoration } from '../routes/metadata.js';

/**
 * `@TsRestHandler(router)` makes a method for each route, named `<handler>_<route>`, and gives it only the
 * decorators that stand below itself. This gives it the rate limit decorators that stand above as well.
 */
export function decorateTsRestRoutes(
  prototype: Record<string, object>,
  methodNames: readonly string[],
): void {
  for (const name of methodNames) {
    const method = prototype[name];
    const routeKey = routeKeyOf(method);
    const handler = routeKey && prototype[name.slice(0, -`_${routeKey}`.length)];
    if (handler) copyDecoration(handler, method);
  }
}

function routeKeyOf(method: object): string | undefined {
  const key = Reflect.getOwnMetadataKeys(method).find((each) => each?.description === 'ts-rest-app-route');
  return key && Reflect.getOwnMetadata(key, method)?.routeKey;
}
