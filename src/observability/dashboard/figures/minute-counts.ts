export const MINUTE_MS = 60_000;
export const HOUR_MINUTES = 60;

export const minuteOf = (timeMs: number): number => Math.floor(timeMs / MINUTE_MS);

/** For each name, a count for each minute, newest first. Zeros at the old end may be left out. */
export type History<Name extends string> = Record<Name, number[]>;

/** Turns running totals into counts for each minute of the last hour. A check then only has to increment a total. */
export class MinuteCounts<Name extends string> {
  private readonly minutes: History<Name>;
  /** The totals at the last `catchUp`. */
  private readonly seen: Record<Name, number>;

  constructor(
    private readonly totals: Readonly<Record<NoInfer<Name>, number>>,
    private readonly names: readonly Name[],
  ) {
    this.minutes = byName(names, () => [0]);
    this.seen = byName(names, () => 0);
  }

  /**
   * Adds what the totals have gained since the last call to the current minute, and then advances by `minutesPassed`.
   */
  catchUp(minutesPassed: number): void {
    for (const name of this.names) {
      const counts = this.minutes[name];
      counts[0] += this.totals[name] - this.seen[name];
      this.seen[name] = this.totals[name];
      if (minutesPassed > 0) this.minutes[name] = aged(counts, minutesPassed, HOUR_MINUTES);
    }
  }

  /**
   * Moves one count from `from` to `to`, in the newest minute that has any. Without `from`, it only adds one to `to`.
   */
  move(from: Name | undefined, to: Name): void {
    this.catchUp(0);
    const age = from ? this.minutes[from].findIndex(Boolean) : -1;
    if (from && age >= 0) this.minutes[from][age]--;
    this.minutes[to][Math.max(0, age)]++;
  }

  history(): History<Name> {
    return byName(this.names, (name) =>
      this.minutes[name].slice(0, this.minutes[name].findLastIndex(Boolean) + 1),
    );
  }
}

/** Shifts a newest-first list of counts by `steps`, filling the front with zeros, and cuts it to `length`. */
export function aged(counts: readonly number[], steps: number, length: number): number[] {
  return Array.from({ length }, (_, age) => counts[age - Math.max(0, steps)] ?? 0);
}

export function byName<Name extends string, T>(
  names: readonly Name[],
  valueOf: (name: Name) => T,
): Record<Name, T> {
  return Object.fromEntries(names.map((name) => [name, valueOf(name)])) as Record<Name, T>;
}

export function sum(counts: readonly number[]): number {
  return counts.reduce((total, count) => total + count, 0);
}
