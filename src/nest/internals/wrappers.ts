import { Logger } from '@nestjs/common';
import { loadMicroservices, loadWebsockets } from '../optional-peers.js';

/** A method of Nest's. `Known` are the parameters that a wrapper reads. It passes on any others untouched. */
export type Method<Known extends unknown[], Result = unknown, This = unknown> = (
  this: This,
  ...parameters: [...Known, ...unknown[]]
) => Result;

type NestClass =
  | 'GuardsConsumer'
  | 'InterceptorsConsumer'
  | 'ExceptionsHandler'
  | 'ExternalExceptionsHandler'
  | 'WsExceptionsHandler'
  | 'BaseWsExceptionFilter'
  | 'RpcExceptionsHandler'
  | 'BaseRpcExceptionFilter'
  | 'ServerRMQ'
  | 'ServerKafka';

/** Replaces a method on the prototype of one of Nest's classes, for the whole process. */
export interface Wrapper<Wrapped = unknown> {
  readonly className: NestClass;
  readonly methodName: string;
  /** A sentence that says what goes wrong if the method is not there to wrap. */
  readonly loss: string;
  wrap(original: Wrapped): Wrapped;
}

const installed = new WeakSet<Wrapper>();

/** Installs each wrapper once. If this release of Nest lacks its method, it logs a warning and the app starts. */
export async function install(...wrappers: Wrapper[]): Promise<void> {
  for (const wrapper of wrappers) {
    const { className, methodName, loss } = wrapper;
    const prototype = Object(await moduleOf(className))[className]?.prototype;
    if (typeof prototype?.[methodName] !== 'function') warnOfMissing(`${className}.${methodName}`, loss);
    else if (!installed.has(wrapper)) {
      installed.add(wrapper);
      prototype[methodName] = wrapper.wrap(prototype[methodName]);
    }
  }
}

/** Reports an internal of Nest or its platform that is not where this package expects it. */
export function warnOfMissing(internal: string, loss: string): void {
  new Logger('RateLimit').warn(
    `Cannot find ${internal}, which nestjs-rate-limits relies on. ${loss} ` +
      'Update nestjs-rate-limits, or go back to an earlier release of Nest.',
  );
}

/** Undefined if the module has moved. The imports stand directly in the `try`, so that a bundler allows that too. */
async function moduleOf(className: NestClass): Promise<object | undefined> {
  try {
    switch (className) {
      case 'GuardsConsumer':
        return await import('@nestjs/core/guards/guards-consumer.js');
      case 'InterceptorsConsumer':
        return await import('@nestjs/core/interceptors/interceptors-consumer.js');
      case 'ExceptionsHandler':
        return await import('@nestjs/core/exceptions/exceptions-handler.js');
      case 'ExternalExceptionsHandler':
        return await import('@nestjs/core/exceptions/external-exceptions-handler.js');
      case 'WsExceptionsHandler':
        return await import('@nestjs/websockets/exceptions/ws-exceptions-handler.js');
      case 'BaseWsExceptionFilter':
        return await loadWebsockets();
      case 'RpcExceptionsHandler':
        return await import('@nestjs/microservices/exceptions/rpc-exceptions-handler.js');
      case 'BaseRpcExceptionFilter':
      case 'ServerRMQ':
      case 'ServerKafka':
        return await loadMicroservices();
    }
  } catch {
    return undefined;
  }
}
