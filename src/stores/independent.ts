import type { StoreCommand } from '../core/store.js';

/** The `wanted` number of commands in a batch, and the `max` that it may grow to. */
export interface BatchSize {
  readonly wanted: number;
  readonly max: number;
}

/**
 * Takes from the queue a batch that can run at the same time as the `running` commands, because it shares no client
 * with them. Each client's commands stay in order. Beyond `wanted`, it adds only commands of clients that it already
 * has, since no other batch could run those meanwhile.
 */
export function takeIndependent<T extends { readonly command: StoreCommand }>(
  queue: readonly T[],
  running: readonly StoreCommand[],
  { wanted, max }: BatchSize,
): { batch: T[]; rest: T[] } {
  const batch: T[] = [];
  const rest: T[] = [];
  const own = new Set<string>();
  const others = new Set<string>();
  for (const command of running) addClients(others, command);
  for (const queued of queue) {
    if (batch.length === max) {
      rest.push(queued);
      continue;
    }
    const { command } = queued;
    const joins = !hasClientIn(others, command) && (batch.length < wanted || hasClientIn(own, command));
    (joins ? batch : rest).push(queued);
    addClients(joins ? own : others, command);
  }
  return { batch, rest };
}

/**
 * Takes from the queue the commands that can join the `running` batch. Such a command passes `accepts`, has only
 * clients of that batch, and overtakes no queued command of those clients.
 */
export function takeRelated<T extends { readonly command: StoreCommand }>(
  queue: readonly T[],
  running: readonly StoreCommand[],
  accepts: (command: StoreCommand) => boolean,
): { batch: T[]; rest: T[] } {
  const batch: T[] = [];
  const rest: T[] = [];
  const clients = new Set<string>();
  for (const command of running) addClients(clients, command);
  for (const queued of queue) {
    const { charges } = queued.command;
    const joins = charges.every(({ client }) => clients.has(client)) && accepts(queued.command);
    (joins ? batch : rest).push(queued);
    if (!joins) for (const { client } of charges) clients.delete(client);
  }
  return { batch, rest };
}

function addClients(clients: Set<string>, { charges }: StoreCommand): void {
  for (const { client } of charges) clients.add(client);
}

function hasClientIn(clients: ReadonlySet<string>, { charges }: StoreCommand): boolean {
  return charges.some(({ client }) => clients.has(client));
}
