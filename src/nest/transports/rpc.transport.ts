import type { RateLimitErrorBody } from '../../http/refusal-body.js';
import { loadMicroservices } from '../optional-peers.js';
import { grpcStatusOf } from './grpc.js';
import type { RefusedEvents } from './kafka.js';
import type { RefusedDeliveries } from './rabbitmq.js';
import { type Transport, withoutStack } from './transport.js';

/** Creates the transport for microservices. A message has no address, so its limits need a `keyFunction`. */
export function createRpcTransport(deliveries: RefusedDeliveries, events: RefusedEvents): Transport {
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
    beforeFilters(error, host, { authority }) {
      // Skip a Kafka event only if it is over its limit. One refused because the store is down is left to be retried.
      if (authority !== 'none') events.skipUnlessHandled(error, host);
    },
    deliver: (_error, host) => deliveries.settle(host),
  };
}
