import type { AbstractHttpAdapter, HttpAdapterHost } from '@nestjs/core';

/**
 * Calls `listener` as soon as the app has its HTTP adapter, before `main.ts` can add middleware. A testing module gets
 * its adapter late, and Nest 10 has no `init$` to announce that, so this watches the property with a setter.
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
