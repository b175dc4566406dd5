// A plain `UPDATE` is the quickest write of one row, but it reports only how many rows it changed. After a wrong guess
// the usual statement must follow, so it is tried only while no other process seems to use this one's budgets.
import type { Session, Spelling, Statement } from '../session.js';

/** About as many right guesses as it takes to win back the round trip of a wrong one. */
const RIGHT_GUESSES_NEEDED = 16;

/** For each table, how many writes in a row found what they had assumed. */
const rightInARow = new WeakMap<Spelling, number>();

/** Runs `update` if guesses have long been right. Resolves to whether it changed the row. */
export async function tryPlainUpdate(session: Session, update: Statement): Promise<boolean> {
  if ((rightInARow.get(session.spelling) ?? 0) < RIGHT_GUESSES_NEEDED) return false;
  return (await session.execute(update, { prepare: true })) > 0;
}

/** Records whether one of the usual statements found every row as it had assumed. */
export function noteGuesses({ spelling }: Session, wereRight: boolean): void {
  rightInARow.set(spelling, wereRight ? (rightInARow.get(spelling) ?? 0) + 1 : 0);
}
