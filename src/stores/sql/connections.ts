import { StoreUnavailableError } from '../../core/errors.js';
import { ConflictError } from '../optimistic/conflicts.js';
import type { SqlDriver } from './driver.js';
import type { Engine, SessionSettings } from './engine.js';
import { Session, type Spelling, UnpreparedError } from './session.js';

const MAX_CONNECTIONS = 2;
/**
 * The watchdog ticks once per store timeout, but within these bounds, so that a short timeout does not close
 * connections.
 */
const MIN_TICK_MS = 500;
const MAX_TICK_MS = 600_000;
/** A session is given up at this tick without an answer, which means at least two whole ticks of silence. */
const MAX_SILENT_TICKS = 3;
/**
 * The allowed silence doubles after each stall in a row, up to this many times, because every connection that is given
 * up may linger in the server.
 */
const MAX_DOUBLINGS = 3;

/** Thrown when a read finds autocommit off on its connection, so that it may have seen an old snapshot. */
export class NoAutocommitError extends ConflictError {}

/** Borrows at most two connections at a time from the app's pool, and closes those that stop answering. */
export class Connections {
  /** Whether statements may be prepared by name. It is false behind a pooler, which would break them. */
  prepares = false;
  /** Whether the server is set so that a bare `COMMIT` may begin another transaction, or close the connection. */
  commitHasSideEffects = false;
  private readonly active = new Set<Session>();
  /** How many calls of `run` have a connection or are waiting for one. */
  private demand = 0;
  private readonly waiting: { resolve(): void; reject(error: Error): void }[] = [];
  private watchdog?: NodeJS.Timeout;
  private tickMs = MIN_TICK_MS;
  private stalls = 0;
  /**
   * Set once a connection had autocommit off. All work then runs in transactions, since any of the pool's may be alike.
   */
  private needsTransactions = false;

  constructor(private readonly driver: Pick<SqlDriver, 'connect'>) {}

  /**
   * Starts the timer that gives up silent sessions. It counts ticks, so that a stalled event loop does not look like
   * silence.
   */
  startWatchdog(timeoutMs: number): void {
    clearInterval(this.watchdog);
    this.tickMs = Math.min(Math.max(Math.ceil(timeoutMs), MIN_TICK_MS), MAX_TICK_MS);
    this.watchdog = setInterval(() => this.tick(), this.tickMs).unref();
  }

  /** Stops the watchdog, and gives up whatever still waits for the server. */
  close(): void {
    clearInterval(this.watchdog);
    this.demand -= this.waiting.length;
    for (const { reject } of this.waiting.splice(0))
      reject(new StoreUnavailableError('the store has closed'));
    for (const session of this.active) session.giveUp();
  }

  /** Borrows a connection, runs `work` once on it, and releases it. It waits its turn if two are already in use. */
  async run<T>(
    engine: Engine,
    spelling: Spelling,
    work: (session: Session) => Promise<T>,
    { lockWaitMs = this.tickMs, durable = true, isQuiet = false }: Partial<SessionSettings> = {},
  ): Promise<T> {
    if (++this.demand > MAX_CONNECTIONS)
      await new Promise<void>((resolve, reject) => this.waiting.push({ resolve, reject }));
    const session = new Session(engine, spelling, {
      lockWaitMs: Math.ceil(lockWaitMs),
      durable,
      idleMs: 2 * this.tickMs,
      prepares: this.prepares,
      commitHasSideEffects: this.commitHasSideEffects || this.needsTransactions,
      isQuiet,
    });
    this.active.add(session);
    try {
      await session.connect(this.driver);
      const result = await (this.needsTransactions ? inNewTransaction(session, work) : work(session));
      this.stalls = 0;
      return result;
    } catch (error) {
      if (error instanceof UnpreparedError) this.prepares = false;
      if (error instanceof NoAutocommitError) {
        this.needsTransactions = true;
        // End the transaction that the read began, without chaining: a bare COMMIT might begin the next one.
        await session.end('commit', true);
      }
      throw error;
    } finally {
      this.active.delete(session);
      await session.release();
      this.demand--;
      this.waiting.shift()?.resolve();
    }
  }

  private tick(): void {
    const silent = [...this.active].filter(
      (session) => ++session.silentTicks >= MAX_SILENT_TICKS * 2 ** this.stalls,
    );
    if (silent.length > 0) this.stalls = Math.min(this.stalls + 1, MAX_DOUBLINGS);
    for (const session of silent) session.giveUp();
  }
}

async function inNewTransaction<T>(session: Session, work: (session: Session) => Promise<T>): Promise<T> {
  // Commit first. With autocommit off, the connection may come from the pool with a transaction still open.
  await session.end('commit');
  return session.transaction(() => work(session));
}
