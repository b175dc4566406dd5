import { type DataSource, QueryRunnerAlreadyReleasedError } from 'typeorm';
import { StoreUnavailableError } from '../../core/errors.js';
import { type Engine, LostRaceError } from './dialects/dialect.js';
import { type QuotedNames, Session } from './session.js';

/** Every lost attempt is another node's progress, so this is reached only under extreme contention. */
const MAX_ATTEMPTS = 100;
/** The server gets at least this long, however soon the limiter stops waiting. */
const MIN_TICK_MS = 500;
const MAX_TICK_MS = 600_000;
/** A session is given up after at least two whole ticks of silence. */
const PATIENCE_TICKS = 3;
/** A connection given up may live on in the server for a while, so patience doubles with each in a row. */
const MAX_DOUBLINGS = 3;

/** Borrows connections from the app's pool, tries conflicts again, and gives up connections that hang. */
export class Sessions {
  private readonly active = new Set<Session>();
  private watchdog?: NodeJS.Timeout;
  private tickMs = MIN_TICK_MS;
  private stalls = 0;

  constructor(private readonly dataSource: DataSource) {}

  /** Starts the watchdog. It counts ticks rather than time, so a stalled event loop is not a silent server. */
  watch(timeoutMs: number): void {
    this.unwatch();
    this.tickMs = Math.min(Math.max(Math.ceil(timeoutMs), MIN_TICK_MS), MAX_TICK_MS);
    this.watchdog = setInterval(() => this.tick(), this.tickMs).unref();
  }

  unwatch(): void {
    clearInterval(this.watchdog);
  }

  /** Runs `work` on a connection to the master, and again for as long as it loses to other nodes. */
  async run<T>(engine: Engine, names: QuotedNames, work: (session: Session) => Promise<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      if (!this.dataSource.isInitialized)
        throw new StoreUnavailableError('the DataSource is not initialized');
      const session = new Session(this.dataSource.createQueryRunner('master'), engine, names, this.tickMs);
      this.active.add(session);
      try {
        await session.connect();
        const result = await work(session);
        this.stalls = 0;
        return result;
      } catch (error) {
        if (attempt === MAX_ATTEMPTS || !tookNoEffect(engine, error)) throw error;
      } finally {
        this.active.delete(session);
        await session.release();
      }
    }
  }

  private tick(): void {
    for (const session of this.active) {
      if (++session.silentTicks < PATIENCE_TICKS * 2 ** this.stalls) continue;
      this.stalls = Math.min(this.stalls + 1, MAX_DOUBLINGS);
      session.giveUp();
    }
  }
}

/** A commit whose answer was lost is never among these: it may have been applied. */
function tookNoEffect(engine: Engine, error: unknown): boolean {
  return (
    error instanceof LostRaceError ||
    // The connection was lost between two statements, so the second was never sent.
    error instanceof QueryRunnerAlreadyReleasedError ||
    engine.isConflict(Object(error))
  );
}
