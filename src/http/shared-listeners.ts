import type { EventEmitter } from 'node:events';

const listenersOf = new WeakMap<object, Set<() => void>>();

/**
 * Like `once`, for the event that ends a connection. Any number of its calls can be waiting for that, and Node
 * warns of a leak at the eleventh listener, so they share one. Returns a function that stops the waiting.
 */
export function onceFor(connection: EventEmitter, event: string, listener: () => void): () => void {
  const listeners = listenersOf.get(connection) ?? listen(connection, event);
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

function listen(connection: EventEmitter, event: string): Set<() => void> {
  const listeners = new Set<() => void>();
  listenersOf.set(connection, listeners);
  connection.once(event, () => listeners.forEach((listener) => listener()));
  return listeners;
}
