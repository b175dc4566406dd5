import { ownCopy } from '../../../core/own-copy.js';
import { aged, HOUR_MINUTES, sum } from './minute-counts.js';

/** An hour's counts are kept in this many slots, and expire a slot at a time. */
export const SLOTS = 6;

export const slotOf = (minute: number): number => Math.floor(minute / (HOUR_MINUTES / SLOTS));

/** A client that has been counted lately. */
export interface Tracked<Detail> {
  readonly client: string;
  /** Exact for as long as the client has been tracked, so never too high. */
  count: number;
  /** `count`, newest slot first. */
  slots: number[];
  /** How often it may have been seen, and forgotten, before it was tracked. */
  headStart: number;
  readonly detail: Detail;
}

/**
 * The clients seen most often, in bounded memory. A full table forgets its lighter half, and newcomers then
 * start level with the heaviest that was forgotten (the Space-Saving algorithm, in batches). So a flood of
 * one-off clients hides neither a heavy client that came before it nor one that comes during it.
 */
export class TopClients<Detail> {
  private entries = new Map<string, Tracked<Detail>>();
  private floor = 0;

  constructor(
    private readonly capacity: number,
    private readonly createDetail: () => Detail,
  ) {}

  get(client: string): Tracked<Detail> | undefined {
    return this.entries.get(client);
  }

  all(): Tracked<Detail>[] {
    return [...this.entries.values()];
  }

  /** Counts a client once, and gives what is kept about it, for the caller to bring up to date. */
  count(client: string): Detail {
    const entry = this.entries.get(client) ?? this.add(ownCopy(client));
    entry.count++;
    entry.slots[0]++;
    return entry.detail;
  }

  age(slotsPassed: number): void {
    this.floor = 0;
    for (const entry of this.entries.values()) {
      entry.headStart = 0;
      entry.slots = aged(entry.slots, slotsPassed, SLOTS);
      entry.count = sum(entry.slots);
      if (entry.count === 0) this.entries.delete(entry.client);
    }
  }

  private add(client: string): Tracked<Detail> {
    if (this.entries.size >= this.capacity) this.forgetLighterHalf();
    const entry = { client, count: 0, slots: [0], headStart: this.floor, detail: this.createDetail() };
    this.entries.set(client, entry);
    return entry;
  }

  private forgetLighterHalf(): void {
    const ranked = [...this.entries].sort(([, a], [, b]) => weightOf(b) - weightOf(a));
    const kept = this.capacity >> 1;
    this.floor = Math.max(this.floor, weightOf(ranked[kept][1]));
    this.entries = new Map(ranked.slice(0, kept));
  }
}

function weightOf({ count, headStart }: Tracked<unknown>): number {
  return count + headStart;
}
