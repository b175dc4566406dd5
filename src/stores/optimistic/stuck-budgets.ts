import { performance } from 'node:perf_hooks';
import { setTimeout as delay } from 'node:timers/promises';
import type { Locks } from './backend.js';
import { budgetsOf, type Job } from './decide.js';

/** The least time between two checks of a stuck budget, if such a check would delay commands on other budgets. */
const RECHECK_MS = 100;
/** A stuck budget is forgotten when no command has asked for it in this long. */
const FORGET_MS = 10_000;

/**
 * Tracks the budgets whose rows another connection keeps locked, such as a frozen process or a forgotten transaction. A
 * row counts as stuck only if it stays locked and unchanged, because a busy row is nearly always locked too.
 */
export class StuckBudgets {
  private readonly stuck = new Map<string, { content: string; checkedAtMs: number }>();

  constructor(private readonly locks: Pick<Locks<unknown>, 'findLocked'>) {}

  get isEmpty(): boolean {
    return this.stuck.size === 0;
  }

  hasAny(budgets: readonly { readonly key: string }[]): boolean {
    return !this.isEmpty && budgets.some(({ key }) => this.stuck.has(key));
  }

  /** Marks as stuck those budgets that are locked now, and still locked and unchanged after `pauseMs`. */
  async findAmong(keys: readonly string[], pauseMs: number): Promise<void> {
    const locked = await this.locks.findLocked(keys);
    if (locked.size === 0) return;
    await delay(pauseMs);
    await this.confirm(locked);
  }

  /** Checks the jobs' stuck budgets again, and unmarks those that have been unlocked or changed. */
  async recheck(jobs: readonly Job[]): Promise<void> {
    const nowMs = performance.now();
    for (const [key, { checkedAtMs }] of this.stuck)
      if (nowMs - checkedAtMs > FORGET_MS) this.stuck.delete(key);

    const delaysNobody = jobs.every(({ budgets }) => this.hasAny(budgets));
    const due = new Map<string, string>();
    for (const { key } of budgetsOf(jobs)) {
      const stuck = this.stuck.get(key);
      if (stuck && (delaysNobody || nowMs - stuck.checkedAtMs >= RECHECK_MS)) due.set(key, stuck.content);
    }
    if (due.size > 0) await this.confirm(due);
  }

  private async confirm(suspects: ReadonlyMap<string, string>): Promise<void> {
    const locked = await this.locks.findLocked([...suspects.keys()].sort());
    for (const [key, content] of suspects) {
      if (locked.get(key) === content) this.stuck.set(key, { content, checkedAtMs: performance.now() });
      else this.stuck.delete(key);
    }
  }
}
