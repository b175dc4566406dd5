import type { EventEmitter } from 'node:events';

const listenersOf = new WeakMap<object, Set<() => void>>();

/**
 * Like `connection.once(event, listener)`, but all callers share one real listener, because many calls can wait on a
 * connection and Node warns of a leak above ten. Returns a function that removes `listener`.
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
