interface Entry {
  atMs: number;
  cost: number;
}

/** A budget by the definitions alone: it keeps all history, uses BigInt, and finds times by searching. */
export class NaiveBudget {
  private history: Entry[] = [];

  constructor(
    private readonly strategy: string,
    private readonly limit: number,
    private readonly windowMs: number,
  ) {}

  remainingAt(nowMs: number): number {
    if (this.strategy === 'tokenBucket') return Number(this.levelAt(nowMs) / BigInt(this.windowMs));
    const counts = ({ atMs }: Entry) =>
      this.strategy === 'slidingWindow'
        ? atMs > nowMs - this.windowMs
        : Math.floor(atMs / this.windowMs) === Math.floor(nowMs / this.windowMs);
    return this.history.filter(counts).reduce((left, { cost }) => left - cost, this.limit);
  }

  /** The first moment at which `units` are left. The whole budget is back within one window. */
  firstTimeWith(units: number, nowMs: number): number {
    let [low, high] = [nowMs, nowMs + this.windowMs];
    while (low < high) {
      const middle = Math.floor((low + high) / 2);
      if (this.remainingAt(middle) >= units) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  /** Spends, and returns a function that refunds unless the cost has come back by itself. */
  spend(cost: number, atMs: number): (nowMs: number) => void {
    const entry = { atMs, cost };
    this.history.push(entry);
    const lapsesAtMs = this.firstTimeWith(this.limit, atMs);
    return (nowMs) => {
      if (this.strategy !== 'tokenBucket') return void (entry.cost = 0);
      const lastChargeMs = this.history.findLast((each) => each.cost > 0)!.atMs;
      const windowMs = BigInt(this.windowMs);
      const unpaid = (BigInt(lapsesAtMs - lastChargeMs) * BigInt(this.limit) + windowMs - 1n) / windowMs;
      if (nowMs < lapsesAtMs) this.history.push({ atMs: nowMs, cost: -Math.min(cost, Number(unpaid)) });
    };
  }

  /** In parts of a token, of which `windowMs` make one. */
  private levelAt(nowMs: number): bigint {
    const full = BigInt(this.limit) * BigInt(this.windowMs);
    let level = full;
    let lastMs = 0;
    for (const { atMs, cost } of [...this.history, { atMs: nowMs, cost: 0 }]) {
      level += BigInt(atMs - lastMs) * BigInt(this.limit);
      level = (level < full ? level : full) - BigInt(cost) * BigInt(this.windowMs);
      lastMs = atMs;
    }
    return level;
  }
}
