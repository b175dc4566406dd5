import { UnreadableBudgetError } from '../../core/errors.js';
import type { Charge, Outcome, StoreResult } from '../../core/store.js';
import { FORMAT_VERSION } from '../state-codec.js';
import type { Job } from './job.js';
import { Problem } from './lua/budget-value.js';

// The script's keys are a receipt, then the budget of each charge. Its argument is a flat JSON array: the
// call's serial number and deadline, then runs of commands that differ only in their keys. Its reply is
// the server's time and, unless the call was late, four numbers for each charge.

const REFUSED = 0;
const FITS = 1;

/** The script's argument. No client's name is in it. */
export function encodeCall(serial: number, deadlineMs: number, jobs: readonly Job[]): string {
  const fields: unknown[] = [serial, deadlineMs];
  let timesAt = 0;
  jobs.forEach((job, index) => {
    if (index === 0 || !areAlike(job, jobs[index - 1])) {
      timesAt = fields.length;
      fields.push(0, job.kind, job.nowMs ?? false, job.refusedElsewhere, job.charges.length);
      for (const { strategy, limit, windowMs, cost, blockMs, shadow, lapsesAtMs } of job.charges) {
        fields.push(strategy, limit, windowMs, cost, blockMs, shadow, lapsesAtMs);
      }
    }
    (fields[timesAt] as number)++;
  });
  return JSON.stringify(fields);
}

function areAlike(a: Job, b: Job): boolean {
  return (
    a.kind === b.kind &&
    a.nowMs === b.nowMs &&
    a.refusedElsewhere === b.refusedElsewhere &&
    a.charges.length === b.charges.length &&
    a.charges.every((charge, index) => haveSameTerms(charge, b.charges[index]))
  );
}

function haveSameTerms(a: Charge, b: Charge): boolean {
  return (
    a.strategy === b.strategy &&
    a.limit === b.limit &&
    a.windowMs === b.windowMs &&
    a.cost === b.cost &&
    a.blockMs === b.blockMs &&
    a.shadow === b.shadow &&
    a.lapsesAtMs === b.lapsesAtMs
  );
}

/** Each job's answer, from the reply to a call that was in time. */
export function decodeReply(jobs: readonly Job[], reply: readonly number[]): (StoreResult | Error)[] {
  let next = 1;
  let verdict = FITS;
  const readOutcome = (): Outcome => {
    verdict = reply[next++];
    const fits = verdict === FITS;
    const remaining = reply[next++];
    const risesAtMs = reply[next++];
    const atMs = reply[next++];
    return { fits, remaining, risesAtMs, retryAtMs: fits ? 0 : atMs, lapsesAtMs: fits ? atMs : 0 };
  };
  return jobs.map(({ kind, charges, nowMs = reply[0] }) => {
    const outcomes = charges.map(readOutcome);
    // A problem is repeated for all the later charges of its command.
    if (verdict !== FITS && verdict !== REFUSED) return new UnreadableBudgetError(describe(verdict));
    return { nowMs, outcomes: kind === 'consume' || kind === 'peek' ? outcomes : [] };
  });
}

function describe(problem: number): string {
  if (problem === Problem.wrongType)
    return 'a stored budget is corrupt: its Redis key does not hold a string';
  if (problem === Problem.corrupt)
    return 'a stored budget is corrupt: its Redis value is not counts and times';
  return `a budget is stored in format ${problem}, newer than this release's ${FORMAT_VERSION}`;
}
