import { BudgetOracle, type Grant, now, Violation } from './oracle.js';
import type { Scenario, Step } from './scenario.js';
import { SimulatedStore, TIMEOUT_MS } from './store.js';
import { time } from './time.js';

/** Longer than any call may take: a wait for room, then timeouts and the deadline of a write-back. */
const PATIENCE_MS = 4000;

/** An admitted call, and what it was granted under each policy. */
interface Admitted {
  decision: any;
  lines: { policy: string; oracle: BudgetOracle; grants: Grant[] }[];
  isSettled?: boolean;
  isRefunded?: boolean;
}

/** What the runs have covered, to show that the checks are not idle. */
export const tally = { runs: 0, admitted: 0, degraded: 0, budgets: 0, exactBudgets: 0, withoutCall: 0 };

let logs: string[] = [];
console.error = (_tag, message) => void logs.push(message);

/** Plays a scenario on the real limiter. Resolves to the promise that was broken, if any. */
export async function play(library: any, scenario: Scenario): Promise<string | undefined> {
  time.restart();
  logs = [];
  tally.runs++;
  try {
    await new Run(library, scenario).play();
  } catch (error) {
    if (error instanceof Violation) return error.message;
    throw error;
  }
}

class Run {
  private readonly store: SimulatedStore;
  private readonly nodes: { limiter: any; link: any; admitted: Admitted[] }[] = [];
  private readonly oracles = new Map<string, BudgetOracle>();
  private callsOpen = 0;
  private error: unknown;

  constructor(
    private readonly library: any,
    private readonly scenario: Scenario,
  ) {
    this.store = new SimulatedStore(library, scenario.latencyMs);
    const withOracle = (action: (oracle: BudgetOracle, charge: any) => unknown) => (charge: any) => {
      const name = Object.keys(scenario.policies).find((policy) => charge.scope.includes(`"${policy}"`));
      if (name) action(this.oracleOf(name, charge.client), charge);
    };
    this.store.onUnanswered = withOracle((oracle, { cost }) => (oracle.unanswered += cost));
    this.store.onReset = (charge, isLate) =>
      withOracle((oracle) => {
        oracle.resetOrder = now().order;
        oracle.hadLateReset ||= isLate;
      })(charge);
    this.store.onLate = withOracle((oracle, { cost }) => (oracle.answeredLate += cost));
    this.store.onCharge = withOracle((oracle, charge) => (oracle.charge = charge));
  }

  async play() {
    const { processes, policies, hasAppClock, steps } = this.scenario;
    for (let process = 0; process < processes; process++) {
      const { link, storage } = this.store.connect();
      const clock = hasAppClock ? Date.now : undefined;
      const options = { storage, policies, clock, storeTimeoutMs: TIMEOUT_MS, logRefusals: false };
      this.nodes.push({ limiter: await this.library.createRateLimiter(options), link, admitted: [] });
    }
    for (const step of steps) {
      if (step.do === 'pass') await time.pass(step.ms);
      else this.take(step);
      if (this.error) throw this.error;
    }
    await this.end();
  }

  private take(step: Exclude<Step, { do: 'pass' }>) {
    const { limiter, link, admitted } = this.nodes[step.process];
    if (step.do === 'fault') return void Object.assign(link, step);
    if (step.do === 'flush') return this.call(limiter.flush());
    if (step.do === 'consume') {
      for (let i = 0; i < step.times; i++) this.call(this.consume(step));
    } else if (step.do === 'settle') {
      const call = admitted.at(-1 - step.pick);
      if (call) this.call(this.settle(step.process, call, step.cost));
    } else if ('pick' in step) {
      const call = admitted.at(-1 - step.pick);
      if (call) this.call(this.giveBack(limiter, call, step.do));
    } else {
      const isRejected = (error: unknown) => error instanceof this.library.StoreUnavailableError;
      this.call(this.operate(step).catch((error) => isRejected(error) || Promise.reject(error)));
    }
  }

  private async consume({ process, client, policies, cost, maxWaitMs }: Step & { do: 'consume' }) {
    const { limiter, admitted } = this.nodes[process];
    const [from, calls] = [now(), this.store.calls];
    const answer = limiter.consume(client, policies, { cost, maxWaitMs });
    const hasAsked = this.store.calls > calls;
    const decision = await answer;
    const tookMs = time.nowMs - from.ms;
    if (maxWaitMs === 0 && tookMs > TIMEOUT_MS * 1.1) throw new Violation(`a check took ${tookMs} ms`);
    if (decision.degraded) for (const policy of policies) this.oracleOf(policy, client).degraded += cost;
    if (!decision.allowed) return;
    tally.admitted++;
    if (decision.degraded) tally.degraded++;
    else if (!hasAsked && tookMs === 0 && this.scenario.latencyMs > 0) tally.withoutCall++;

    const lines = decision.limits.flatMap(({ policy, allowed, limit }) => {
      const oracle = this.oracleOf(policy, client);
      // A shadow limit that is full counts nothing, and nor does one that an outage lets through.
      if (!allowed) return [];
      const { onStoreError, prefetch } = oracle.policy;
      const isCounted = !decision.degraded || onStoreError === 'local';
      if (!isCounted && prefetch) oracle.unanswered += cost;
      if (!isCounted) return prefetch ? [] : { policy, oracle, grants: [] };
      const grant = { process, cost, fullCost: cost, from, to: now(), limit, isRecorded: !decision.degraded };
      oracle.grants.push(grant);
      oracle.checkAdmission(grant, this.usedOf(oracle));
      return { policy, oracle, grants: [grant] };
    });
    admitted.push({ decision, lines });
  }

  private giveBack(limiter: any, call: Admitted, method: 'refund' | 'release') {
    call.isRefunded ||= method === 'refund';
    for (const { policy, grants } of call.lines)
      if (method === 'refund' || policy === 'places') for (const grant of grants) grant.cost = 0;
    return limiter[method](call.decision);
  }

  private async settle(process: number, call: Admitted, cost: number) {
    const lines = call.lines.filter(({ policy }) => policy !== 'places');
    if (call.isSettled || call.isRefunded || lines.length === 0) return;
    call.isSettled = true;
    const from = now();
    const extras = lines.flatMap(({ oracle, grants }) => {
      const extra = cost - (grants[0]?.cost ?? 0);
      if (extra <= 0 && grants[0]) grants[0].cost = cost;
      return extra > 0 ? { oracle, grants, extra } : [];
    });
    const costs = Object.fromEntries(lines.map(({ policy }) => [policy, cost]));
    await this.nodes[process].limiter.settle(call.decision, costs);
    for (const { oracle, grants, extra } of extras) {
      const cost = call.isRefunded ? 0 : extra;
      const grant = { process, cost, fullCost: extra, from, to: now(), isRecorded: false };
      oracle.grants.push(grant);
      grants.push(grant);
    }
  }

  private async operate(step: Extract<Step, { policy: string }>) {
    const { limiter } = this.nodes[step.process];
    const { client, policy } = step;
    const oracle = this.oracleOf(policy, client);
    if (step.do === 'override') {
      oracle.isOverridden = true;
      const { maxRequests } = step;
      return maxRequests
        ? limiter.override(client, policy, { maxRequests })
        : limiter.clearOverride(client, policy);
    }
    if (step.do === 'block') return limiter.block(client, 1, policy);
    const earlier = oracle.grants.filter(({ process, isRecorded }) => isRecorded || process === step.process);
    await limiter[step.do](client, policy);
    if (step.do !== 'reset') return;
    for (const grant of earlier) grant.isReset = true;
    for (const grant of oracle.grants)
      grant.overlapsReset ||= grant.process === step.process && !grant.isRecorded;
  }

  /** Heals the store, lets it catch up, and compares it with the oracles at once and as its counts lapse. */
  private async end() {
    const { nodes, store, scenario } = this;
    for (const { link } of nodes) link.count = 0;
    await this.untilAnswered();
    if (store.busyUntilMs >= time.nowMs) await time.pass(store.busyUntilMs - time.nowMs);
    // A crash at this point would lose no more than `prefetch` units for each process.
    if (scenario.steps.every((step) => step.do !== 'fault'))
      this.compare((oracle) => (oracle.policy.prefetch ?? 0) * nodes.length);

    if (scenario.ending === 'wait')
      await time.pass(1000 + (scenario.steps.some((s) => s.do === 'fault') ? 1500 : 0));
    else for (const { limiter } of nodes) this.call(limiter[scenario.ending]());
    await this.untilAnswered();
    for (const { limiter } of nodes) {
      const { pendingBudgets = 0 } = limiter.limiter.ledger;
      if (pendingBudgets > 0) throw new Violation(`${pendingBudgets} budgets are still pending`);
    }
    this.compare();

    for (const { limiter } of nodes) this.call(limiter.close());
    await this.untilAnswered();
    const loss = logs.find((line) => /never reached/.test(line));
    if (loss) throw new Violation(`the log says: ${loss}`);
    if (time.timers.some(({ isRefd }) => isRefd) && store.busyUntilMs < time.nowMs)
      throw new Violation('a timer keeps the process alive');
    // The places of a process that has closed are left to lapse.
    for (const [name, { policy }] of this.oracles) if (policy.leaseSeconds) this.oracles.delete(name);
    for (let i = 0; i < 6; i++) {
      time.nowMs += 700;
      this.compare();
    }
  }

  private compare(allowanceOf: (oracle: BudgetOracle) => number = () => 0) {
    for (const oracle of this.oracles.values()) {
      const isExact = oracle.checkStored(this.usedOf(oracle), allowanceOf(oracle));
      tally.budgets++;
      tally.exactBudgets += Number(isExact);
    }
  }

  private async untilAnswered() {
    await time.pass(PATIENCE_MS, () => this.callsOpen === 0);
    if (this.error) throw this.error;
    if (this.callsOpen > 0) throw new Violation(`${this.callsOpen} calls never settled`);
  }

  private call(answer: Promise<unknown>) {
    this.callsOpen++;
    void answer.catch((error) => (this.error ??= error)).finally(() => this.callsOpen--);
  }

  private usedOf({ charge }: BudgetOracle): number {
    return charge ? this.store.usedOf(charge) : 0;
  }

  private oracleOf(policy: string, client: string): BudgetOracle {
    const name = `${policy} of ${client}`;
    const { policies, processes } = this.scenario;
    if (!this.oracles.has(name)) this.oracles.set(name, new BudgetOracle(name, policies[policy], processes));
    return this.oracles.get(name)!;
  }
}
