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

/** Under `noAck: false` the handler acknowledges. A refusal keeps it from that, and would stall the consumer. */
export class RefusedDeliveries {
  private readonly warnedOf = new WeakSet<ConsumerOptions>();
  private isShuttingDown = false;

  constructor(private readonly warn: (message: string) => void) {}

  /** Does nothing for a message of any other transport. */
  settle(host: ArgumentsHost): void {
    const message = host.switchToRpc().getContext<{ getMessage?(): Message } | undefined>()?.getMessage?.();
    const delivery = message && unsettledDeliveryOf(message);
    if (!delivery) return;
    // The app's exception filters may settle it their own way, so they go first.
    Promise.allSettled([delivery.handled])
      .then(() => nextTurn())
      .then(() => this.settleIfLeft(message))
      .catch((error) => this.warn(`A refused message could not be settled: ${describeError(error)}`));
  }

  /** Shutdown refuses the events that wait for room. Left unsettled, they go back to the queue as the channel closes. */
  keepEvents(): void {
    this.isShuttingDown = true;
  }

  /** A request is answered by its refusal. An event that was requeued would come straight back. */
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
