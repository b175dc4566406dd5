import { type Transport, withoutStack } from './transport.js';

/** Microservices. A message has no address, so its limits go by their key functions. */
export const rpcTransport: Transport = {
  covers: ({ isDecorated }) => isDecorated,
  requestOf: (context) => context.switchToRpc().getData(),
  originOf: () => ({}),
  responseOf: () => undefined,
  sharesResponse: false,
  async translate(refusal) {
    const { RpcException } = await import('@nestjs/microservices');
    return withoutStack(new RpcException(refusal.getResponse()));
  },
};
