import type { Method, Wrapper } from './wrappers.js';

/** The parts of amqplib's channel that settle a message. */
export type Channel = Record<'ack' | 'nack' | 'reject', (message: object, ...flags: boolean[]) => void>;

/** The options of Nest's RabbitMQ server that matter here. */
export interface ConsumerOptions {
  readonly noAck?: boolean;
  readonly queue?: string;
  readonly queueOptions?: { deadLetterExchange?: string; arguments?: Record<string, unknown> };
}

/** A RabbitMQ message that still has to be acknowledged or rejected. */
export interface Delivery {
  readonly channel: Channel;
  readonly options: ConsumerOptions;
  /** Resolves once Nest has run the handler, or the exception filters. */
  readonly handled: Promise<unknown>;
}

type HandleMessage = Method<
  [message: object | null, channel: Channel],
  unknown,
  { options?: ConsumerOptions }
>;

const unsettled = new WeakMap<object, Delivery>();
const settledHere = new WeakSet<object>();
const watchedChannels = new WeakSet<object>();

/**
 * Wraps `ServerRMQ.handleMessage` to track which messages are still unsettled. A handler's context does not show that,
 * and RabbitMQ closes a channel that settles a message twice, or at all under `noAck: true`.
 */
export const RABBITMQ_DELIVERIES: Wrapper<HandleMessage> = {
  className: 'ServerRMQ',
  methodName: 'handleMessage',
  loss: 'On RabbitMQ with noAck: false, a refused message will stay unacknowledged, and can stall its consumer.',
  wrap: (handleMessage) =>
    function (...parameters) {
      const [message, channel] = parameters;
      const { options } = this;
      if (!message || (options?.noAck ?? true)) return handleMessage.apply(this, parameters);
      watchSettlements(channel);
      const handled = Promise.resolve().then(() => handleMessage.apply(this, parameters));
      unsettled.set(message, { channel, options: options!, handled });
      return handled;
    },
};

/** Returns the `Delivery` of a RabbitMQ message that is still unsettled, and undefined for any other message. */
export function unsettledDeliveryOf(message: object): Delivery | undefined {
  return unsettled.get(message);
}

/** Acknowledges or rejects a message for the app. If the app later tries to settle it too, that call is ignored. */
export function settleDelivery(message: object, verdict: 'ack' | 'reject'): void {
  unsettled.get(message)?.channel[verdict](message, false);
  settledHere.add(message);
}

function watchSettlements(channel: Channel): void {
  if (watchedChannels.has(channel)) return;
  watchedChannels.add(channel);
  for (const method of ['ack', 'nack', 'reject'] as const) {
    const settle = channel[method];
    channel[method] = (message, ...flags) => {
      unsettled.delete(message);
      if (!settledHere.has(message)) settle.call(channel, message, ...flags);
    };
  }
}
