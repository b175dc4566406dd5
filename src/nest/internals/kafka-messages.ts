import type { Method, Wrapper } from './wrappers.js';

/** kafkajs makes one of these functions for each message, so it also identifies the message in a `KafkaContext`. */
export type Heartbeat = () => Promise<void>;

/** How often to call `heartbeat` during a wait. kafkajs really sends at most one in each `heartbeatInterval`. */
const HEARTBEAT_EVERY_MS = 250;

const skipConditions = new WeakMap<Heartbeat, (thrown: unknown) => boolean>();

/** One function for each running app, which tells whether any of its calls is waiting for room in a budget. */
export const waitingCallChecks: Set<() => boolean> = new Set();

/** Skips the message if handling it fails with an error for which `shouldSkip` returns true. */
export function skipMessageIf(heartbeat: Heartbeat, shouldSkip: (thrown: unknown) => boolean): void {
  skipConditions.set(heartbeat, shouldSkip);
}

/**
 * Wraps `ServerKafka.handleMessage` to swallow the errors that `skipMessageIf` selects, because kafkajs retries a
 * message for as long as that method rejects. It also sends heartbeats while a call waits for room. kafkajs sends none
 * during a message, and the broker drops a silent consumer from its group.
 */
export const KAFKA_MESSAGES: Wrapper<Method<[payload?: { heartbeat?: Heartbeat }]>> = {
  className: 'ServerKafka',
  methodName: 'handleMessage',
  loss: 'On Kafka, a refused event will be retried for ever, and a long maxWaitMs will cost the consumer its group.',
  wrap: (handleMessage) =>
    async function (...parameters) {
      const heartbeat = parameters[0]?.heartbeat;
      if (!heartbeat) return handleMessage.apply(this, parameters);
      const timer = setInterval(() => {
        // Ignore a failed heartbeat, as in a rebalance. kafkajs gets the same error from its own one after the message.
        if ([...waitingCallChecks].some((isWaiting) => isWaiting())) heartbeat().catch(() => {});
      }, HEARTBEAT_EVERY_MS).unref();
      try {
        return await handleMessage.apply(this, parameters);
      } catch (thrown) {
        if (!skipConditions.get(heartbeat)?.(thrown)) throw thrown;
      } finally {
        clearInterval(timer);
      }
    },
};
