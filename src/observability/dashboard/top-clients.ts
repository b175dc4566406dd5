import { ownCopy } from '../../core/own-copy.js';
import type { LimitCharge } from '../../limiter/charge.js';

/** Counts are kept in this many slots, and `age` drops the oldest. */
export const SLOTS = 6;

/** A client that has been counted lately. */
export interface Sighting {
  /** Exact for as long as the client has been tracked, so never too high. */
  count: number;
  /** A charge with the policy and maximum that it last had. */
  charge: LimitCharge;
  remaining: number;
  route: string | undefined;
  atMs: number;
}

interface Entry extends Sighting {
  /** `count`, newest slot first. */
  readonly slots: number[];
  /** How often it may have been seen, and forgotten, before it was tracked. */
  headStart: number;
}

/**
 * The clients seen most often, in bounded memory. A full table forgets its lighter half, and newcomers then
 * start level with the heaviest that was forgotten (the Space-Saving algorithm, in batches). So a flood of
 * one-off clients hides neither a heavy client that came before it nor one that comes during it.
 */
export class TopClients {
  private entries = new Map<string, Entry>();
  private floor = 0;

  constructor(private readonly capacity = 500) {}

  get(client: string): Sighting | undefined {
    return this.entries.get(client);
  }

  all(): Sighting[] {
    return [...this.entries.values()];
  }

  record(charge: LimitCharge, remaining: number, route: string | undefined, atMs: number): void {
    const entry = this.entries.get(charge.client);
    if (!entry) {
      if (this.entries.size >= this.capacity) this.forgetLighterHalf();
      const client = ownCopy(charge.client);
      this.entries.set(client, {
        count: 1,
        charge: { ...charge, client },
        remaining,
        route,
        atMs,
        slots: [1],
        headStart: this.floor,
      });
      return;
    }
    entry.count++;
    entry.slots[0]++;
    if (charge.policy !== entry.charge.policy || charge.limit !== entry.charge.limit)
      entry.charge = { ...charge, client: entry.charge.client };
    entry.remaining = remaining;
    entry.route = route;
    entry.atMs = atMs;
  }

  age(): void {
    this.floor = 0;
    for (const [client, entry] of this.entries) {
      entry.headStart = 0;
      if (entry.slots.unshift(0) > SLOTS) entry.count -= entry.slots.pop()!;
      if (entry.count === 0) this.entries.delete(client);
    }
  }

  private forgetLighterHalf(): void {
    const ranked = [...this.entries].sort(([, a], [, b]) => weightOf(b) - weightOf(a));
    const kept = this.capacity >> 1;
    this.floor = Math.max(this.floor, weightOf(ranked[kept][1]));
    this.entries = new Map(ranked.slice(0, kept));
  }
}

function weightOf({ count, headStart }: Entry): number {
  return count + headStart;
}
