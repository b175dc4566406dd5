import type { ArgumentsHost } from '@nestjs/common';
import { type Heartbeat, skipMessageIf } from '../internals/kafka-messages.js';
import { filterErrorOf } from '../internals/thrown-refusals.js';

/** The part of Nest's `KafkaContext` that is used here. */
interface KafkaContext {
  getHeartbeat?(): Heartbeat | undefined;
  getTopic(): string;
}

/** Skips the Kafka events that are over a limit. Retrying one would hold up everyone else's in its partition. */
export class RefusedEvents {
  private readonly warnedTopics = new Set<string>();
  private isShuttingDown = false;

  constructor(private readonly warn: (message: string) => void) {}

  /**
   * Has a refused Kafka event skipped, unless an exception filter asks for a retry or fails. Call it before the filters
   * run. It does nothing for a message of any other transport.
   */
  skipUnlessHandled(refusal: Error, host: ArgumentsHost): void {
    const context = host.switchToRpc().getContext<KafkaContext | undefined>();
    const heartbeat = context?.getHeartbeat?.();
    if (!context || !heartbeat) return;
    skipMessageIf(heartbeat, (thrown) => {
      if (this.isShuttingDown || needsRetry(filterErrorOf(refusal) ?? thrown, refusal)) return false;
      this.warnOnce(context.getTopic());
      return true;
    });
  }

  /** Stops skipping events, for shutdown. Events refused from now on are left for the next consumer. */
  keepEvents(): void {
    this.isShuttingDown = true;
  }

  private warnOnce(topic: string): void {
    if (this.warnedTopics.has(topic)) return;
    this.warnedTopics.add(topic);
    this.warn(
      `Refused events on the Kafka topic ${JSON.stringify(topic)} are skipped. To keep them, send them to a ` +
        'dead-letter topic from an exception filter, or set maxWaitMs to wait for room.',
    );
  }
}

/**
 * Whether Kafka should retry the event. It should for a `KafkaRetriableException`, whose `getError` returns itself, and
 * for a filter's own failure, such as a dead letter that could not be sent. Anything else is just the refusal.
 */
function needsRetry(thrown: unknown, refusal: Error): boolean {
  const { getError } = Object(thrown) as { getError?(): unknown };
  return getError ? getError.call(thrown) === thrown : thrown instanceof Error && thrown !== refusal;
}
