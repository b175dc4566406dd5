import { StoreUnavailableError } from '../../core/errors.js';
import { ConflictError } from '../optimistic/conflicts.js';
import type { SqlDriver } from './driver.js';
import type { Engine, SessionSettings } from './engine.js';
import { Session, type Spelling, UnpreparedError } from './session.js';

const MAX_CONNECTIONS = 2;
/** The server gets at least this long, however soon the limiter stops waiting. */
const MIN_TICK_MS = 500;
const MAX_TICK_MS = 600_000;
/** A session is given up after at least two whole ticks of silence. */
const MAX_SILENT_TICKS = 3;
/** A connection given up may live on in the server for a while, so patience doubles with each in a row. */
const MAX_DOUBLINGS = 3;

/** A read found that its connection does not commit by itself, so it may have seen an old snapshot. */
export class NoAutocommitError extends ConflictError {}

/** Borrows at most two connections from the app's pool, and gives up those that hang. */
export class Connections {
  /** Whether statements may be prepared by name, which a pooler on the way to the server would break. */
  prepares = false;
  /** As in `SessionSettings`. */
  commitHasSideEffects = false;
  private readonly active = new Set<Session>();
  /** How many pieces of work have a connection or want one, and those that still wait their turn. */
  private demand = 0;
  private readonly waiting: { resolve(): void; reject(error: Error): void }[] = [];
  private watchdog?: NodeJS.Timeout;
  private tickMs = MIN_TICK_MS;
  private stalls = 0;
  /** Once one connection has had autocommit off, any of the pool's may. */
  private needsTransactions = false;

  constructor(private readonly driver: Pick<SqlDriver, 'connect'>) {}

  /** The watchdog counts ticks rather than time, so a stalled event loop is not a silent server. */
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

  /** Runs `work` once, on one connection. */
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
        // The cause may be a setting that makes a bare COMMIT begin the next transaction.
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
  // With autocommit off, any statement begins a transaction, which its connection takes back to the pool.
  await session.end('commit');
  return session.transaction(() => work(session));
}
