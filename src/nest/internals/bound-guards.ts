import { type Type, UseGuards } from '@nestjs/common';
import { warnOfMissing } from './wrappers.js';

/**
 * The metadata key under which `@UseGuards()` keeps its arguments. Nest has no public way to read or prepend to them.
 */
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

/** Returns the guards bound to a handler, in running order: any from `bindLeader`, then those from decorators. */
export function boundGuardsOf(type: Type, method: object): { leader: unknown[]; declared: unknown[] } {
  const ofType = guardsOn(type);
  const leaderCount = listsWithLeader.has(ofType) ? 1 : 0;
  return {
    leader: ofType.slice(0, leaderCount),
    declared: [...ofType.slice(leaderCount), ...guardsOn(method)],
  };
}

/**
 * Puts a guard ahead of a class's own guards, once. A decorator in that class must name it too, or Nest will not create
 * it.
 */
export function bindLeader(type: Type, guard: unknown): void {
  if (listsWithLeader.has(guardsOn(type))) return;
  const guards = [guard, ...guardsOn(type)];
  listsWithLeader.add(guards);
  Reflect.defineMetadata(GUARDS, guards, type);
}
