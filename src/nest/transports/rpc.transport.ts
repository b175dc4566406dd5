import type { RateLimitErrorBody } from '../../http/refusal-body.js';
import { loadMicroservices } from '../optional-peers.js';
import { grpcStatusOf } from './grpc.js';
import type { RefusedDeliveries } from './rabbitmq.js';
import { type Transport, withoutStack } from './transport.js';

/** Microservices. A message has no address, so its limits go by their key functions. */
export function createRpcTransport(deliveries: RefusedDeliveries): Transport {
  return {
    covers: ({ isDecorated }) => isDecorated,
    requestOf: (context) => context.switchToRpc().getData(),
    originOf: () => ({}),
    responseOf: () => undefined,
    sharesResponse: false,
    async translate(refusal, host) {
      const { RpcException } = await loadMicroservices();
      const body = refusal.getResponse() as RateLimitErrorBody;
      return withoutStack(new RpcException({ ...body, ...grpcStatusOf(body, host) }));
    },
    deliver: (_error, host) => deliveries.settle(host),
  };
}
