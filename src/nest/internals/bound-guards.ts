import { type Type, UseGuards } from '@nestjs/common';
import { warnOfMissing } from './wrappers.js';

/** Where `@UseGuards()` keeps its arguments. It can only add to the end, and nothing public reads them. */
const GUARDS = '__guards__';

const listsWithLeader = new WeakSet<unknown[]>();

function guardsOn(target: object): unknown[] {
  return (Reflect.getMetadata(GUARDS, target) as unknown[] | undefined) ?? [];
}

/** Logs a warning if this release of Nest keeps the arguments of `@UseGuards()` somewhere else. */
export function checkBoundGuards(): void {
  class Probe {}
  UseGuards({ canActivate: () => true })(Probe);
  if (guardsOn(Probe).length > 0) return;
  warnOfMissing(
    'the metadata of @UseGuards()',
    'Limits with afterGuards will be checked before the guards of a controller or handler.',
  );
}

/** The guards that decorators bind to a handler, in the order in which they run. */
export function boundGuardsOf(type: Type, method: object): { leader: unknown[]; declared: unknown[] } {
  const ofType = guardsOn(type);
  const leaderCount = listsWithLeader.has(ofType) ? 1 : 0;
  return {
    leader: ofType.slice(0, leaderCount),
    declared: [...ofType.slice(leaderCount), ...guardsOn(method)],
  };
}

/** Binds a guard ahead of a class's own, once. Nest must already know it from a decorator in that class. */
export function bindLeader(type: Type, guard: unknown): void {
  if (listsWithLeader.has(guardsOn(type))) return;
  const guards = [guard, ...guardsOn(type)];
  listsWithLeader.add(guards);
  Reflect.defineMetadata(GUARDS, guards, type);
}
