import { copyDecoration } from '../routes/metadata.js';

/**
 * Copies the rate limit decorators of each `@TsRestHandler(router)` method to the methods that ts-rest generates from
 * it, named `<handler>_<route>`. ts-rest itself copies only the decorators written below its own. Returns the names of
 * the original methods, which are not routes.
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
