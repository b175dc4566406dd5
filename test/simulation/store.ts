import { DAY_MS, time } from './time.js';

export const TIMEOUT_MS = 200;

interface FaultTraits {
  /** The limiter can know that the command was not applied. */
  isCertain?: boolean;
  /** How long the command takes to reach the store. Without it, it never does. */
  arrivesMs?: number;
  /** How long the reply takes. Without it, none comes. */
  repliesMs?: number;
  /** The connection breaks at once, or as the command is applied. */
  breaks?: 'atOnce' | 'whenApplied';
  /** The store applies the command even though nobody waits for it, since it was already on the wire. */
  ignoresAbandoned?: boolean;
}

/** What can happen to a command and its reply. */
export const FAULTS = {
  healthy: { isCertain: true, arrivesMs: 0, repliesMs: 0 },
  shutPort: { isCertain: true },
  down: { isCertain: true },
  overload: { isCertain: true },
  locked: { isCertain: true },
  slowRequest: { arrivesMs: 70, repliesMs: 0 },
  slowReply: { arrivesMs: 0, repliesMs: 130 },
  lateRequest: { arrivesMs: 300, repliesMs: 0 },
  lateWrite: { arrivesMs: 300, repliesMs: 0, ignoresAbandoned: true },
  lateReply: { arrivesMs: 0, repliesMs: 550 },
  lostRequest: {},
  lostReply: { arrivesMs: 0 },
  cutBefore: { breaks: 'atOnce' },
  cutAfter: { arrivesMs: 0, breaks: 'whenApplied' },
  cutOnTheWay: { arrivesMs: 150, breaks: 'atOnce', ignoresAbandoned: true },
} as const as Record<string, FaultTraits>;

export type Fault = keyof typeof FAULTS;

const never = () => new Promise<never>(() => {});

/** One store for all processes, written as docs/writing-a-store.md describes, with a faulty link to each. */
export class SimulatedStore {
  private readonly states = new Map<string, any>();
  private readonly texts = new Map<string, Map<string, string>>();
  /** How many commands the processes have sent, apart from their probes. */
  calls = 0;
  /** Until then, a command or its reply may still arrive. */
  busyUntilMs = 0;
  /** Called for a caller's command that is never answered, and so may be off by its cost. */
  onUnanswered: (charge: any) => void;
  /** Called for a caller's command that is slow, and so may be applied and then undone. */
  onLate: (charge: any) => void;
  /** `isLate` means that the caller had given up on the reset before it was applied. */
  onReset: (charge: any, isLate: boolean) => void;
  onCharge: (charge: any) => void;

  /** `library` is the package's entry point `./limiter`. */
  constructor(
    private readonly library: any,
    private readonly latencyMs: number,
  ) {}

  usedOf(charge: any): number {
    const periodsMs =
      charge.periodsMs && [-1, 0, 1].map((i) => (Math.floor(time.nowMs / DAY_MS) + i) * DAY_MS);
    return this.apply({ kind: 'peek', charges: [{ ...charge, cost: 0, periodsMs }] }).outcomes[0].used;
  }

  connect() {
    const link = { fault: 'healthy', count: 0, hitsCallers: true };
    const collection = (name: string) => this.texts.get(name) ?? this.texts.set(name, new Map()).get(name)!;
    const records = {
      put: async (name, { id, text }) => void collection(name).set(id, text),
      remove: async (name, id) => void collection(name).delete(id),
      list: async (name) => [...collection(name).values()],
    };
    const execute = (command) => {
      const isProbe = command.charges[0].scope.includes('probe');
      const isCallers = !isWriteBack(command);
      const isHit = (link.hitsCallers || (!isCallers && !isProbe)) && link.count-- > 0;
      if (!isProbe) this.calls++;
      return this.carry(command, isHit ? link.fault : 'healthy', isCallers);
    };
    return { link, storage: { execute, records, features: this.library.STORE_FEATURES } };
  }

  private async carry(command: any, fault: Fault, isCallers: boolean) {
    const { CommandSkippedError } = this.library;
    const { isCertain, arrivesMs, repliesMs, breaks, ignoresAbandoned } = FAULTS[fault];
    if (fault === 'shutPort') throw Object.assign(new Error('connect failed'), { code: 'ECONNREFUSED' });
    if (isCertain && fault !== 'healthy') throw new CommandSkippedError(fault, fault);
    // A place is released whatever became of its command, unless that arrives after the release.
    const atRisk = command.charges.filter(({ leaseId }) => !leaseId || fault === 'cutOnTheWay');
    if (isCallers && repliesMs === undefined) atRisk.forEach(this.onUnanswered);
    if (isCallers && fault !== 'healthy') command.charges.forEach(this.onLate);
    // A close gives up on a store that is silent for a whole timeout, so a lost renewal must have timed out before.
    const silenceMs = command.kind === 'renew' ? 1.1 * TIMEOUT_MS : 0;
    const totalMs = 2 * this.latencyMs + (arrivesMs ?? 0) + (repliesMs ?? silenceMs);
    this.busyUntilMs = Math.max(this.busyUntilMs, time.nowMs + totalMs);

    const arrive = async () => {
      await this.travel(arrivesMs);
      if (command.abandoned && !ignoresAbandoned) throw new CommandSkippedError('abandoned', 'too late');
      return this.apply(command);
    };
    const applied = arrive();
    if (breaks !== 'atOnce') await applied.catch(() => {});
    if (breaks) throw new Error('connection reset');
    await this.travel(repliesMs);
    return applied;
  }

  private travel(ms: number | undefined) {
    if (ms === undefined) return never();
    return ms + this.latencyMs > 0 ? time.sleep(ms + this.latencyMs) : undefined;
  }

  private apply(command: any) {
    const { applyCommand, emptyState } = this.library;
    const states = command.charges.map(({ scope, client }) => {
      if (!this.states.has(scope + client)) this.states.set(scope + client, emptyState());
      return this.states.get(scope + client);
    });
    if (command.kind === 'consume' || command.kind === 'spend') command.charges.forEach(this.onCharge);
    if (command.kind === 'reset')
      command.charges.forEach((charge) => this.onReset(charge, !!command.abandoned));
    // A write-back that is held up past the end of a window would, by the app's clock, turn the store's time back.
    return applyCommand(command, states, (!isWriteBack(command) && command.nowMs) || time.nowMs);
  }
}

/** A write-back names a budget that is none of the app's, or dates its cost, or takes a place by force. */
function isWriteBack({ kind, charges }): boolean {
  return charges.some(
    ({ scope, lapsesAtMs, leaseId }) => /marker/.test(scope) || (kind === 'spend' && (lapsesAtMs || leaseId)),
  );
}
