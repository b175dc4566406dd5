import { CommandSkippedError } from '../core/errors.js';
import type { StoreCommand } from '../core/store.js';

/** A command that waits for a store. */
export interface Queued {
  readonly command: StoreCommand;
  readonly reject: (error: unknown) => void;
}

/**
 * Rejects all but `room` of the commands, and returns the others in their order. Each set of limits gets an
 * equal share of the room, so a flood that changes its keys crowds out no other route. Within a share,
 * the clients with the most commands waiting lose theirs first.
 */
export function shed<T extends Queued>(queue: readonly T[], room: number): T[] {
  const error = overloadError();
  const dropped = new Set<T>();
  const groups = groupByLimits(queue).sort((a, b) => a.length - b.length);
  groups.forEach((group, index) => {
    // Short groups come first, so that what they leave of their share goes to the long ones.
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

/** The answer to a command that was shed. */
export function overloadError(): Error {
  return new CommandSkippedError('overload', 'more checks are waiting than the store can serve in time');
}

/** Each kind of command is a group of its own, so that a flood of checks does not cost a refund its place. */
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

/** Among equals the oldest come first, as they have the least time left. */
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
