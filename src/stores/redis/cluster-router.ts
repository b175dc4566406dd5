import { performance } from 'node:perf_hooks';
import { StoreUnavailableError } from '../../core/errors.js';
import type { Charge, Outcome, StoreCommand, StoreResult } from '../../core/store.js';
import type { Batcher } from '../batcher.js';
import type { BatchSender } from './batch-sender.js';
import { hashTagOf, Job } from './job.js';

const MAX_PENDING = 20_000;

/** The way to the keys of one hash tag. It exists while commands use it. */
interface Lane {
  readonly hashTag: string;
  readonly queue: Batcher<Job>;
  users: number;
  /** Resolves when all its users so far have let the next one in. */
  free: Promise<unknown>;
}

/** The charges of a command that share a hash tag, and their turn in its lane. */
interface Part {
  readonly lane: Lane;
  readonly charges: readonly Charge[];
  readonly turn: Promise<unknown>;
  readonly letNextIn: () => void;
}

/**
 * A script can touch only one slot of a cluster, so each hash tag has a queue of its own, and a node that
 * hangs holds up no other. A command that spans tags is charged in turn, and refunded if one refuses.
 */
export class ClusterRouter {
  private readonly lanes = new Map<string, Lane>();
  private readonly pending = new Set<Promise<unknown>>();

  constructor(private readonly sender: BatchSender) {}

  async submit(command: StoreCommand): Promise<StoreResult> {
    if (this.pending.size >= MAX_PENDING) {
      throw new StoreUnavailableError(`${MAX_PENDING} checks are already waiting for the cluster`);
    }
    const parts = this.split(command.charges);
    const result = applyInTurn(command, parts);
    this.pending.add(result);
    try {
      return await result;
    } finally {
      this.pending.delete(result);
      for (const { lane, letNextIn } of parts) {
        letNextIn();
        if (--lane.users === 0) this.lanes.delete(lane.hashTag);
      }
    }
  }

  /** Resolves when every command submitted so far is settled. */
  async drain(): Promise<void> {
    await Promise.allSettled(this.pending);
  }

  /** The busiest lane comes last, because only the last is not held while the other slots answer. */
  private split(charges: readonly Charge[]): Part[] {
    const hashTags = charges.map(hashTagOf);
    return [...new Set(hashTags)]
      .map((hashTag) =>
        this.join(
          hashTag,
          charges.filter((_, index) => hashTags[index] === hashTag),
        ),
      )
      .sort((a, b) => a.lane.users - b.lane.users);
  }

  private join(hashTag: string, charges: readonly Charge[]): Part {
    const lane = this.lanes.get(hashTag) ?? {
      hashTag,
      queue: this.sender.queue(hashTag),
      users: 0,
      free: Promise.resolve(),
    };
    this.lanes.set(hashTag, lane);
    lane.users++;
    const turn = lane.free;
    let letNextIn!: () => void;
    const done = new Promise<void>((resolve) => (letNextIn = resolve));
    lane.free = turn.then(() => done);
    return { lane, charges, turn, letNextIn };
  }
}

/** Lanes with a charge that may yet be refunded stay held, so that only other processes can see it. */
async function applyInTurn(command: StoreCommand, parts: readonly Part[]): Promise<StoreResult> {
  const sinceMs = performance.now();
  const outcomes = new Map<Charge, Outcome>();
  const takeBackAll = (): Promise<unknown> =>
    Promise.all(parts.map((part) => takeBack(part, outcomes, command.nowMs)));
  let nowMs = Infinity;
  let refused = false;
  try {
    for (const part of parts) {
      await part.turn;
      const answer = part.lane.queue.submit(new Job(command, part.charges, sinceMs, refused));
      if (part === parts.at(-1)) part.letNextIn();
      const result: StoreResult = await answer;
      nowMs = Math.min(nowMs, result.nowMs);
      result.outcomes.forEach((outcome, index) => outcomes.set(part.charges[index], outcome));
      refused ||= result.outcomes.some(({ fits }, index) => !fits && !part.charges[index].shadow);
    }
  } catch (error) {
    // The caller needs the first error. A refund that fails as well only leaves a budget short.
    await takeBackAll().catch(() => undefined);
    throw error;
  }
  if (refused) await takeBackAll();
  return { nowMs, outcomes: command.charges.flatMap((charge) => outcomes.get(charge) ?? []) };
}

/** Refunds what a part spent, and replaces its outcomes by how those budgets stand then. */
async function takeBack(
  { lane, charges }: Part,
  outcomes: Map<Charge, Outcome>,
  nowMs?: number,
): Promise<void> {
  const spent = charges.filter((charge) => outcomes.get(charge)?.lapsesAtMs);
  if (spent.length === 0) return;
  const refunds = spent.map((charge) => ({ ...charge, lapsesAtMs: outcomes.get(charge)?.lapsesAtMs ?? 0 }));
  const [, after] = await Promise.all([
    lane.queue.submit(new Job({ kind: 'refund', charges: refunds, nowMs, abandoned: false })),
    lane.queue.submit(new Job({ kind: 'peek', charges: spent, nowMs, abandoned: false })),
  ]);
  spent.forEach((charge, index) => outcomes.set(charge, after.outcomes[index]));
}
