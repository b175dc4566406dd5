import { Logger } from '@nestjs/common';
import { loadMicroservices, loadWebsockets } from '../optional-peers.js';

/** The type of a wrapped method of Nest's. `Known` lists the parameters that the wrapper reads. */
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
  /** What stops working if Nest lacks the method, as a sentence for the warning. */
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

/** Logs a warning that an internal of Nest or its platform is missing, and what will not work because of that. */
export function warnOfMissing(internal: string, loss: string): void {
  new Logger('RateLimit').warn(
    `Cannot find ${internal}, which nestjs-rate-limits relies on. ${loss} ` +
      'Update nestjs-rate-limits, or go back to an earlier release of Nest.',
  );
}

/**
 * Imports the module that exports this class, or returns undefined if it has moved. Each import stands directly in the
 * `try`, because only then does a bundler accept a missing module.
 */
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
