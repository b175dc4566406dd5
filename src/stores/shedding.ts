import { CommandSkippedError } from '../core/errors.js';
import type { StoreCommand } from '../core/store.js';

/** A command in a store's queue, and the function that fails it. */
export interface Queued {
  readonly command: StoreCommand;
  readonly reject: (error: unknown) => void;
}

/**
 * Rejects all but `room` of the commands, and returns the rest in their order. Each set of limits gets an equal share
 * of the room, so that a flood on one route cannot crowd out the others. Within a share, the clients with the most
 * waiting commands lose theirs first.
 */
export function shed<T extends Queued>(queue: readonly T[], room: number): T[] {
  const error = overloadError();
  const dropped = new Set<T>();
  const groups = groupByLimits(queue).sort((a, b) => a.length - b.length);
  groups.forEach((group, index) => {
    // Give this group its equal share of the room that is left. Short groups come first, and leave their surplus to
    // long ones.
    const share = Math.min(group.length, Math.ceil(room / (groups.length - index)));
    room -= share;
    if (share === group.length) return;
    for (const queued of busiestFirst(group).slice(0, group.length - share)) {
      dropped.add(queued);
      queued.reject(error);
    }
  });
  return queue.filter((queued) => !dropped.has(queued));
}

/** Creates the error for a command that was dropped because the store is overloaded. */
export function overloadError(): Error {
  return new CommandSkippedError('overload', 'more checks are waiting than the store can serve in time');
}

/**
 * Groups commands by their kind and limits. Kinds are kept apart so that a flood of checks cannot crowd out refunds.
 */
function groupByLimits<T extends Queued>(queue: readonly T[]): T[][] {
  const groups = new Map<string, T[]>();
  for (const queued of queue) {
    let name: string = queued.command.kind;
    for (const { scope } of queued.command.charges) name += scope;
    const group = groups.get(name);
    if (group) group.push(queued);
    else groups.set(name, [queued]);
  }
  return [...groups.values()];
}

/**
 * Sorts commands so that those of the busiest clients come first. Among equals the oldest do, having the least time
 * left.
 */
function busiestFirst<T extends Queued>(group: readonly T[]): T[] {
  const counts = new Map<string, number>();
  for (const { command } of group) {
    for (const { client } of command.charges) counts.set(client, (counts.get(client) ?? 0) + 1);
  }
  const loadOf = ({ charges }: StoreCommand): number =>
    charges.reduce((sum, { client }) => sum + (counts.get(client) ?? 0), 0);
  return group
    .map((queued) => ({ queued, load: loadOf(queued.command) }))
    .sort((a, b) => b.load - a.load)
    .map(({ queued }) => queued);
}
