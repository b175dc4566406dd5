import type { AbstractHttpAdapter, HttpAdapterHost } from '@nestjs/core';

/**
 * Calls `listener` as soon as the app has its adapter, before `main.ts` can add middleware. A testing module
 * gets it only after every provider has been made, and Nest 10 has no `init$` to tell of that.
 */
export function onHttpAdapter(host: HttpAdapterHost, listener: (adapter: AbstractHttpAdapter) => void): void {
  if (host.httpAdapter) return listener(host.httpAdapter);
  Object.defineProperty(host, 'httpAdapter', {
    configurable: true,
    set(adapter: AbstractHttpAdapter) {
      Reflect.deleteProperty(host, 'httpAdapter');
      host.httpAdapter = adapter;
      listener(adapter);
    },
  });
}
