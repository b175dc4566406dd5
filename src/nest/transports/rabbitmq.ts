import { setImmediate as nextTurn } from 'node:timers/promises';
import type { ArgumentsHost } from '@nestjs/common';
import { describeError } from '../../core/errors.js';
import {
  type ConsumerOptions,
  settleDelivery,
  unsettledDeliveryOf,
} from '../internals/rabbitmq-deliveries.js';

interface Message {
  readonly properties: { readonly replyTo?: string };
}

/**
 * Acknowledges or rejects refused RabbitMQ messages. Under `noAck: false` that is the handler's job, but a refusal
 * keeps the handler from running, and unsettled messages would stall the consumer.
 */
export class RefusedDeliveries {
  private readonly warnedOf = new WeakSet<ConsumerOptions>();
  private isShuttingDown = false;

  constructor(private readonly warn: (message: string) => void) {}

  /** Settles the refused message of this call once the exception filters have run. It ignores other transports. */
  settle(host: ArgumentsHost): void {
    const message = host.switchToRpc().getContext<{ getMessage?(): Message } | undefined>()?.getMessage?.();
    const delivery = message && unsettledDeliveryOf(message);
    if (!delivery) return;
    // Wait for the app's exception filters first, because they may settle the message themselves.
    Promise.allSettled([delivery.handled])
      .then(() => nextTurn())
      .then(() => this.settleIfLeft(message))
      .catch((error) => this.warn(`A refused message could not be settled: ${describeError(error)}`));
  }

  /** Stops rejecting events, for shutdown. Events refused from now on stay unsettled, so RabbitMQ requeues them. */
  keepEvents(): void {
    this.isShuttingDown = true;
  }

  /**
   * Settles the message unless the app has. A request is acknowledged, since the refusal is its reply. An event is
   * rejected without requeueing, because it would come straight back.
   */
  private settleIfLeft(message: Message): void {
    const options = unsettledDeliveryOf(message)?.options;
    if (!options) return;
    if (message.properties.replyTo) return settleDelivery(message, 'ack');
    if (this.isShuttingDown) return;
    settleDelivery(message, 'reject');
    if (hasDeadLetterExchange(options) || this.warnedOf.has(options)) return;
    this.warnedOf.add(options);
    this.warn(
      `Refused events on the queue ${JSON.stringify(options.queue ?? 'default')} are rejected, and RabbitMQ drops them ` +
        'unless it has a dead-letter exchange. Set queueOptions.deadLetterExchange, or maxWaitMs to wait for room.',
    );
  }
}

function hasDeadLetterExchange({ queueOptions }: ConsumerOptions): boolean {
  return (
    (queueOptions?.deadLetterExchange ?? queueOptions?.arguments?.['x-dead-letter-exchange']) !== undefined
  );
}
