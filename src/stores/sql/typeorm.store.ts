import type { DataSource } from 'typeorm';
import type { RateLimitStore, StoreCommand, StoreContext, StoreResult } from '../../core/store.js';
import { Batcher } from '../batcher.js';
import { type BatchResult, runBatch } from './batch.js';
import { generic } from './dialects/generic.js';
import { resolveOptions, type TypeOrmStoreOptions } from './options.js';
import { Purger } from './purge.js';
import { Sessions } from './sessions.js';
import { type Database, setUp } from './set-up.js';
import { NO_ADMISSIONS, tryShortcut } from './shortcut.js';

const DEFAULT_CONTEXT: StoreContext = { clock: undefined, timeoutMs: 1000, warn: () => undefined };
const MAX_SLACK_MS = 1000;

/**
 * Keeps budgets in one table of a SQL database, exactly, however many processes share it. It borrows at
 * most two of the `DataSource`'s connections: one for checks and one for the purge.
 */
export class TypeOrmStore implements RateLimitStore {
  private readonly options: TypeOrmStoreOptions;
  private readonly sessions: Sessions;
  private readonly batcher: Batcher;
  private context = DEFAULT_CONTEXT;
  private purger?: Purger;
  private settingUp?: Promise<Database>;
  private database?: Database;
  /** The server's time minus `performance.now()`, as last seen. */
  private serverOffsetMs = Date.now() - performance.now();

  constructor(
    private readonly dataSource: DataSource,
    options: TypeOrmStoreOptions = {},
  ) {
    this.options = resolveOptions(dataSource, options);
    this.sessions = new Sessions(dataSource);
    const dialect = (): Database['dialect'] => this.database?.dialect ?? generic;
    // One batch at a time keeps commands in order, and lets each commit carry as many as possible.
    this.batcher = new Batcher((commands) => this.run(commands), {
      maxInFlight: 1,
      get maxBatchSize() {
        return dialect().maxBatchSize;
      },
    });
  }

  async open(context: StoreContext): Promise<void> {
    this.start(context);
    await this.ready();
  }

  execute(command: StoreCommand): Promise<StoreResult> {
    return this.batcher.submit(command);
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.purger?.stop(), this.settingUp, this.batcher.drain()]);
    this.sessions.unwatch();
  }

  private start(context: StoreContext): void {
    void this.purger?.stop();
    this.context = context;
    this.sessions.watch(context.timeoutMs);
    this.purger = new Purger(() => this.database, context);
  }

  private async ready(): Promise<Database> {
    this.settingUp ??= setUp(this.dataSource, this.sessions, this.options).finally(
      () => (this.settingUp = undefined),
    );
    return (this.database = await this.settingUp);
  }

  private async run(commands: readonly StoreCommand[]): Promise<BatchResult['answers']> {
    if (!this.purger) this.start(DEFAULT_CONTEXT);
    const { dialect, run } = this.database ?? (await this.ready());
    const slackMs = Math.min(Math.ceil(this.context.timeoutMs / 2), MAX_SLACK_MS);
    let quick = NO_ADMISSIONS;
    let attempts = 0;
    try {
      const slow = await run(async (session) => {
        // Only on the first attempt: what it admits is committed, whatever becomes of the rest.
        if (attempts++ === 0) {
          const expectedMs = Math.floor(performance.now() + this.serverOffsetMs);
          quick = await tryShortcut(session, dialect, commands, expectedMs, slackMs);
        }
        return runBatch(
          session,
          dialect,
          commands.filter((command) => !quick.answers.has(command)),
        );
      });
      const serverMs = slow.serverMs ?? quick.serverMs;
      if (serverMs !== undefined) this.serverOffsetMs = serverMs - performance.now();
      let next = 0;
      return commands.map((command) => quick.answers.get(command) ?? slow.answers[next++]);
    } catch (error) {
      // The server that answers next may be another one, without the table.
      this.database = undefined;
      throw error;
    }
  }
}
