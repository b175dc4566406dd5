interface Entry {
  atMs: number;
  cost: number;
}

/** What a limit may have besides a maximum and a window. */
export interface NaiveExtras {
  resolutionMs?: number;
  /** Every boundary of the calendar that the test will reach, in order. */
  periodsMs?: readonly number[];
}

/** A budget by the definitions alone: it keeps all history, uses BigInt, and finds times by searching. */
export class NaiveBudget {
  private history: Entry[] = [];

  constructor(
    private readonly strategy: string,
    private readonly limit: number,
    private readonly windowMs: number,
    private readonly extras: NaiveExtras = {},
  ) {}

  usedAt(nowMs: number): number {
    const windowMs = BigInt(this.windowMs);
    if (this.strategy === 'tokenBucket') return Number((this.owedAt(nowMs) + windowMs - 1n) / windowMs);
    return this.history.reduce((sum, { atMs, cost }) => sum + (this.counts(atMs, nowMs) ? cost : 0), 0);
  }

  /** Below zero in a debt. */
  remainingAt(nowMs: number): number {
    return this.limit - this.usedAt(nowMs);
  }

  /** The first moment at which `units` are left. */
  firstTimeWith(units: number, nowMs: number): number {
    return this.firstTimeUsing(this.limit - units, nowMs);
  }

  /** The first moment at which at most `units` count. */
  firstTimeUsing(units: number, nowMs: number): number {
    let [low, high] = [nowMs, nowMs + this.windowMs];
    while (this.usedAt(high) > Math.max(0, units)) high += high - low;
    while (low < high) {
      const middle = Math.floor((low + high) / 2);
      if (this.usedAt(middle) <= units) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  /** Spends, and returns a function that refunds unless the cost has come back by itself. */
  spend(cost: number, atMs: number): (nowMs: number) => void {
    const entry = { atMs, cost };
    this.history.push(entry);
    const lapsesAtMs = this.firstTimeUsing(0, atMs);
    return (nowMs) => {
      if (this.strategy !== 'tokenBucket') return void (entry.cost = 0);
      const lastChargeMs = this.history.findLast((each) => each.cost > 0)!.atMs;
      const windowMs = BigInt(this.windowMs);
      const unpaid = (BigInt(lapsesAtMs - lastChargeMs) * BigInt(this.limit) + windowMs - 1n) / windowMs;
      if (nowMs < lapsesAtMs) this.history.push({ atMs: nowMs, cost: -Math.min(cost, Number(unpaid)) });
    };
  }

  private counts(atMs: number, nowMs: number): boolean {
    const { resolutionMs = 1, periodsMs } = this.extras;
    if (periodsMs) return !periodsMs.some((ms) => atMs < ms && ms <= nowMs);
    // An entry counts until the first tick of the resolution at which it is a window old.
    if (this.strategy === 'slidingWindow') return atMs > nowMs - (nowMs % resolutionMs) - this.windowMs;
    return Math.floor(atMs / this.windowMs) === Math.floor(nowMs / this.windowMs);
  }

  /** In parts of a token, of which `windowMs` make one. */
  private owedAt(nowMs: number): bigint {
    let owed = 0n;
    let lastMs = 0;
    for (const { atMs, cost } of [...this.history, { atMs: nowMs, cost: 0 }]) {
      owed -= BigInt(atMs - lastMs) * BigInt(this.limit);
      owed = (owed > 0n ? owed : 0n) + BigInt(cost) * BigInt(this.windowMs);
      lastMs = atMs;
    }
    return owed;
  }
}

/** Places in progress, each of which remembers when it was last heard of. */
export class NaivePlaces {
  private readonly places = new Map<number, Entry>();

  constructor(private readonly leaseMs: number) {}

  usedAt(nowMs: number): number {
    return [...this.places].reduce((sum, [id, { cost }]) => sum + (this.holds(id, nowMs) ? cost : 0), 0);
  }

  /** Takes a place, and returns a function that gives it back. */
  spend(cost: number, atMs: number, id: number): () => void {
    this.places.set(id, { atMs, cost });
    return () => void this.places.delete(id);
  }

  renew(id: number, nowMs: number): boolean {
    if (this.holds(id, nowMs)) this.places.get(id)!.atMs = nowMs;
    return this.holds(id, nowMs);
  }

  private holds(id: number, nowMs: number): boolean {
    return nowMs - (this.places.get(id)?.atMs ?? -Infinity) < this.leaseMs;
  }
}

/** Every block that a client has had since its last reset. */
export class NaiveBlocks {
  private readonly blocks: { fromMs: number; untilMs: number; isEarned: boolean }[] = [];

  constructor(private readonly stepsMs: readonly number[]) {}

  /** When the block in force ends, or 0. */
  endMs(nowMs: number): number {
    const untilMs = this.blocks.at(-1)?.untilMs ?? 0;
    return nowMs < untilMs ? untilMs : 0;
  }

  earn(nowMs: number): void {
    let earned = 0;
    let nextMs = nowMs;
    for (const { fromMs, untilMs, isEarned } of this.blocks.toReversed()) {
      if (nextMs - untilMs >= Math.max(...this.stepsMs)) break;
      earned += Number(isEarned);
      nextMs = fromMs;
    }
    const untilMs = nowMs + (this.stepsMs[earned] ?? this.stepsMs.at(-1));
    this.blocks.push({ fromMs: nowMs, untilMs, isEarned: true });
  }

  impose(nowMs: number, forMs: number): void {
    this.blocks.push({ fromMs: nowMs, untilMs: Math.max(this.endMs(nowMs), nowMs + forMs), isEarned: false });
  }

  lift(nowMs: number): void {
    for (const block of this.blocks) block.untilMs = Math.min(block.untilMs, nowMs);
  }
}
