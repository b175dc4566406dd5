import { UnreadableBudgetError } from '../../core/errors.js';
import { type Charge, COMMANDS, type Outcome, type StoreResult } from '../../core/store.js';
import { LATEST_FORMAT_VERSION } from '../state-codec.js';
import type { Job } from './job.js';
import { Problem } from './lua/budget-value.js';
import { Verdict } from './lua/commands-script.js';

// The script's keys are the key for its saved reply, and then the budget of each charge. Its argument is a JSON array:
// the call's header, each charge's lease id, and then runs of commands that differ only in their keys and leases. It
// replies with the server's time and, unless the call was late, four numbers for each charge.

/** The first fields of the script's argument. For `replyLifeMs` after the deadline, a repeat gets the saved reply. */
export type CallHeader = readonly [serial: number, deadlineMs: number, replyLifeMs: number];

/**
 * Encodes the script's argument, which holds no client's name. A missing value is `false`, as JSON `null` is truthy in
 * Lua.
 */
export function encodeCall(header: CallHeader, jobs: readonly Job[]): string {
  const fields: unknown[] = [...header, leaseIdsOf(jobs)];
  let timesAt = 0;
  jobs.forEach((job, index) => {
    if (index === 0 || !areAlike(job, jobs[index - 1])) {
      const { kind, nowMs = false, refusedElsewhere, calendarMs = false, charges } = job;
      timesAt = fields.length;
      fields.push(0, kind, nowMs, refusedElsewhere, calendarMs, charges.map(termsOf));
    }
    (fields[timesAt] as number)++;
  });
  return JSON.stringify(fields);
}

function leaseIdsOf(jobs: readonly Job[]): number[] | false {
  if (!jobs.some(({ charges }) => charges.some(({ leaseId }) => leaseId))) return false;
  const leaseIds: number[] = [];
  for (const { charges } of jobs) for (const { leaseId = 0 } of charges) leaseIds.push(leaseId);
  return leaseIds;
}

function termsOf(charge: Charge): unknown[] {
  const { strategy, limit, windowMs, cost, blockMs, shadow, lapsesAtMs } = charge;
  const { resolutionMs = false, periodsMs = false, blockStepsMs = false } = charge;
  const { resetsAfterBlock = false, keepsItsTime = false } = charge;
  const terms: unknown[] = [strategy, limit < Infinity && limit, windowMs, cost, blockMs, shadow, lapsesAtMs];
  if (resolutionMs || periodsMs || blockStepsMs || resetsAfterBlock || keepsItsTime)
    terms.push(resolutionMs, periodsMs, blockStepsMs, resetsAfterBlock, keepsItsTime);
  return terms;
}

function areAlike(a: Job, b: Job): boolean {
  return (
    a.kind === b.kind &&
    a.nowMs === b.nowMs &&
    a.refusedElsewhere === b.refusedElsewhere &&
    a.charges.length === b.charges.length &&
    a.charges.every((charge, index) => haveSameTerms(charge, b.charges[index])) &&
    a.calendarMs?.[0] === b.calendarMs?.[0] &&
    a.calendarMs?.[1] === b.calendarMs?.[1]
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
    a.lapsesAtMs === b.lapsesAtMs &&
    a.resolutionMs === b.resolutionMs &&
    a.periodsMs === b.periodsMs &&
    a.blockStepsMs === b.blockStepsMs &&
    a.resetsAfterBlock === b.resetsAfterBlock &&
    a.keepsItsTime === b.keepsItsTime
  );
}

/** Decodes the script's reply to a call that met its deadline into a result or an error for each job. */
export function decodeReply(jobs: readonly Job[], reply: readonly number[]): (StoreResult | Error)[] {
  let next = 1;
  let verdict = 0;
  const readOutcome = ({ limit }: Charge): Outcome => {
    verdict = reply[next++];
    const used = reply[next++];
    const risesAtMs = reply[next++];
    const atMs = reply[next++];
    const fits = (verdict & Verdict.fits) !== 0;
    const remaining = verdict & Verdict.isBlocked ? 0 : Math.max(0, limit - used);
    return { fits, remaining, risesAtMs, retryAtMs: fits ? 0 : atMs, lapsesAtMs: fits ? atMs : 0, used };
  };
  return jobs.map(({ kind, charges, nowMs = reply[0] }) => {
    const outcomes = charges.map(readOutcome);
    // The last verdict is enough to find an unreadable budget, because the script repeats a problem for all later
    // charges.
    const problem = Math.trunc(verdict / Verdict.problem);
    if (problem) return new UnreadableBudgetError(describe(problem));
    return { nowMs, outcomes: COMMANDS[kind].hasOutcomes ? outcomes : [] };
  });
}

function describe(problem: number): string {
  if (problem === Problem.wrongType)
    return 'a stored budget is corrupt: its Redis key does not hold a string';
  if (problem === Problem.corrupt)
    return 'a stored budget is corrupt: its Redis value is not counts and times';
  return `a budget is stored in format ${problem}, newer than this release's ${LATEST_FORMAT_VERSION}`;
}
