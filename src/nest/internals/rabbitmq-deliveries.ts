import type { Method, Wrapper } from './wrappers.js';

/** The parts of amqplib's channel that settle a message. */
export type Channel = Record<'ack' | 'nack' | 'reject', (message: object, ...flags: boolean[]) => void>;

/** The options of Nest's RabbitMQ server that matter here. */
export interface ConsumerOptions {
  readonly noAck?: boolean;
  readonly queue?: string;
  readonly queueOptions?: { deadLetterExchange?: string; arguments?: Record<string, unknown> };
}

/** A message that the broker holds for this consumer until it is settled. */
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
 * RabbitMQ closes a channel that settles a message twice, or at all under `noAck: true`. A handler's context
 * tells of neither, so this wraps the method by which Nest's server takes in a message.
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

/** Undefined for any message but one from RabbitMQ that is still to be settled. */
export function unsettledDeliveryOf(message: object): Delivery | undefined {
  return unsettled.get(message);
}

/** Settles a message in the app's place. Should the app get round to it later, that does nothing. */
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
