import { UnreadableBudgetError } from '../../core/errors.js';
import type { Charge, Outcome, StoreResult } from '../../core/store.js';
import { FORMAT_VERSION } from '../state-codec.js';
import type { Job } from './job.js';
import { Status } from './lua/budget-value.js';

/** What the script is told. The keys travel beside it, in the order of the charges. */
export interface Batch {
  /** Rises with every call that a store makes. */
  readonly serial: number;
  /** By the server's clock, when the callers stop waiting. */
  readonly deadlineMs: number;
  readonly commands: readonly Run[];
}

/** Consecutive commands that differ only in their keys, which the script then decodes once. */
interface Run extends Pick<Job, 'kind' | 'nowMs' | 'refusedElsewhere'> {
  readonly charges: readonly Terms[];
  times: number;
}

type Terms = Omit<Charge, 'scope' | 'client'>;

/** The commands of a `Batch`. No client's name is among them. */
export function encodeJobs(jobs: readonly Job[]): Run[] {
  const runs: Run[] = [];
  for (const job of jobs) {
    const { kind, nowMs, refusedElsewhere, charges } = job;
    const run = runs.at(-1);
    if (run && continues(run, job)) run.times++;
    else runs.push({ kind, nowMs, refusedElsewhere, charges: charges.map(termsOf), times: 1 });
  }
  return runs;
}

function termsOf({ strategy, limit, windowMs, cost, blockMs, shadow, lapsesAtMs }: Charge): Terms {
  return { strategy, limit, windowMs, cost, blockMs, shadow, lapsesAtMs };
}

function continues(run: Run, job: Job): boolean {
  return (
    run.kind === job.kind &&
    run.nowMs === job.nowMs &&
    run.refusedElsewhere === job.refusedElsewhere &&
    run.charges.length === job.charges.length &&
    run.charges.every((terms, index) => sameTerms(terms, job.charges[index]))
  );
}

function sameTerms(a: Terms, b: Terms): boolean {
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

/** Each job's answer, from the reply to a batch that was applied. */
export function decodeReply(jobs: readonly Job[], reply: readonly number[]): (StoreResult | Error)[] {
  let next = 1;
  const readOutcome = (): Outcome => {
    const fits = reply[next++] === 1;
    const remaining = reply[next++];
    const risesAtMs = reply[next++];
    const atMs = reply[next++];
    return { fits, remaining, risesAtMs, retryAtMs: fits ? 0 : atMs, lapsesAtMs: fits ? atMs : 0 };
  };
  return jobs.map(({ kind, charges, nowMs = reply[0] }) => {
    const status = reply[next++];
    if (status !== Status.applied) return new UnreadableBudgetError(whyUnreadable(status));
    return { nowMs, outcomes: kind === 'consume' || kind === 'peek' ? charges.map(readOutcome) : [] };
  });
}

function whyUnreadable(status: number): string {
  if (status === Status.wrongType)
    return 'a stored budget is corrupt: its Redis key holds another type than a string';
  if (status === Status.corrupt)
    return 'a stored budget is corrupt: its Redis value is not a header and a log';
  return `a budget is stored in format ${status}, newer than this release's ${FORMAT_VERSION}`;
}
