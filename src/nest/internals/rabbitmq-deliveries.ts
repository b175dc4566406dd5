import { loadMicroservices } from '../optional-peers.js';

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

interface Server {
  readonly options?: ConsumerOptions;
  handleMessage(message: object | null, channel: Channel): Promise<void>;
}

const unsettled = new WeakMap<object, Delivery>();
const settledHere = new WeakSet<object>();
const wrapped = new WeakSet<object>();

/**
 * RabbitMQ closes a channel that settles a message twice, or at all under `noAck: true`. A handler's context
 * tells of neither, so this wraps the method by which Nest's server takes in a message.
 */
export async function watchDeliveries(): Promise<void> {
  const server = (await loadMicroservices()).ServerRMQ.prototype as unknown as Server;
  if (wrapped.has(server)) return;
  wrapped.add(server);
  const { handleMessage } = server;
  server.handleMessage = function (message, channel) {
    const { options } = this;
    if (!message || (options?.noAck ?? true)) return handleMessage.call(this, message, channel);
    watchSettlements(channel);
    const handled = Promise.resolve().then(() => handleMessage.call(this, message, channel));
    unsettled.set(message, { channel, options: options!, handled });
    return handled;
  };
}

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
  if (wrapped.has(channel)) return;
  wrapped.add(channel);
  for (const method of ['ack', 'nack', 'reject'] as const) {
    const settle = channel[method];
    channel[method] = (message, ...flags) => {
      unsettled.delete(message);
      if (!settledHere.has(message)) settle.call(channel, message, ...flags);
    };
  }
}
