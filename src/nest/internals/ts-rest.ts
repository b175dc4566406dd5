import { copyDecoration } from '../routes/metadata.js';

/**
 * `@TsRestHandler(router)` makes a method for each route, named `<handler>_<route>`, and gives it only the
 * decorators that stand below itself. This gives it the rate limit decorators that stand above as well.
 * Returns the names of the handlers, which are no routes themselves.
 */
export function decorateTsRestRoutes(
  prototype: Record<string, object>,
  methodNames: readonly string[],
): string[] {
  return methodNames.flatMap((name) => {
    const routeKey = routeKeyOf(prototype[name]);
    const handlerName = routeKey && name.slice(0, -`_${routeKey}`.length);
    if (!handlerName || !methodNames.includes(handlerName)) return [];
    copyDecoration(prototype[handlerName], prototype[name]);
    return handlerName;
  });
}

function routeKeyOf(method: object): string | undefined {
  const key = Reflect.getOwnMetadataKeys(method).find((each) => each?.description === 'ts-rest-app-route');
  return key && Reflect.getOwnMetadata(key, method)?.routeKey;
}
