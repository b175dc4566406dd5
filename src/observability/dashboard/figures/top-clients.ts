import { ownCopy } from '../../../core/own-copy.js';
import { aged, HOUR_MINUTES, sum } from './minute-counts.js';

/** A client's count for the last hour is split into this many time slots, and the oldest slot expires as a whole. */
export const SLOTS = 6;

export const slotOf = (minute: number): number => Math.floor(minute / (HOUR_MINUTES / SLOTS));

/** The entry for one client in `TopClients`. */
export interface Tracked<Detail> {
  readonly client: string;
  /** How often the client was seen since it entered the table. This is never more than the true number. */
  count: number;
  /** `count` split into time slots, newest first. */
  slots: number[];
  /** How often the client may have been seen before it entered the table. It is added to `count` only for eviction. */
  headStart: number;
  readonly detail: Detail;
}

/**
 * Finds the most frequent clients in bounded memory. When the table is full, it forgets the less frequent half. Each
 * newcomer then gets the highest forgotten count as a `headStart` (the Space-Saving algorithm, in batches). So a flood
 * of one-off clients cannot hide a frequent client, whether that came before the flood or during it.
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

  /** Adds one to the client's count, and returns its `detail` for the caller to update. */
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
