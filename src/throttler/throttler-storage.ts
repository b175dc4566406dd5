import { AsyncResource } from 'node:async_hooks';
import { Logger } from '@nestjs/common';
import { Limiter } from '../limiter/limiter.js';
import { RateLimitUnavailableException } from '../nest/exceptions.js';
import { ThrottlerCharges } from './charges.js';
import { OpeningStore } from './opening-store.js';
import { parseThrottlerSettings, type RateLimitThrottlerStorageOptions } from './options.js';
import type { ThrottlerSettings } from './options.js';
import { type RateLimitThrottlerRecord, recordOf } from './record.js';

/** A started limiter. `mistake` is set if opening its store failed because the store is configured wrongly. */
interface Running {
  readonly limiter: Limiter;
  mistake?: Error;
}

/** A `storage` for @nestjs/throttler 6 that counts in any of this package's stores, and keeps working in an outage. */
export class RateLimitThrottlerStorage {
  private readonly settings: ThrottlerSettings;
  private readonly charges: ThrottlerCharges;
  /** The async context in which the limiter is started, so that its timers do not keep the first request in memory. */
  private readonly context = new AsyncResource('RateLimitThrottlerStorage');
  private running: Running | undefined;

  constructor(options: RateLimitThrottlerStorageOptions = {}) {
    this.settings = parseThrottlerSettings(options);
    this.charges = new ThrottlerCharges(this.settings);
  }

  /**
   * Counts a request in one atomic step. Throttler's guard calls this, with both durations in milliseconds. It
   * rejects with a 503 under `onStoreError: 'deny'`, and with a `RateLimitConfigError` for an unusable store.
   */
  async increment(
    key: string,
    ttl: number,
    limit: number,
    blockDuration: number = ttl,
    throttlerName: string = 'default',
  ): Promise<RateLimitThrottlerRecord> {
    const running = (this.running ??= this.context.runInAsyncScope(() => this.start()));
    // Throttler admits everyone if its limit is no number, as from an unset environment variable. Do the same, and warn.
    const isUnset = Number.isNaN(Number(limit));
    if (isUnset) running.limiter.mistakes.report([unsetLimit(throttlerName, limit)]);
    const charge = this.charges.chargeOf(key, ttl, isUnset ? Infinity : limit, blockDuration, throttlerName);
    const decision = await running.limiter.ledger.consume([charge]);
    if (running.mistake) throw running.mistake;
    running.limiter.announce(decision, 'a throttled route', undefined);
    if (decision.authority === 'none') throw new RateLimitUnavailableException(decision);
    return recordOf(decision);
  }

  /** Sends the store what it missed in an outage, before the app closes its connections. Nest calls this. */
  async onModuleDestroy(): Promise<void> {
    await this.running?.limiter.drain();
  }

  /** Closes the limiter. Nest calls this. A later call opens it again, as when each test makes a new app. */
  async onApplicationShutdown(): Promise<void> {
    const { running } = this;
    this.running = undefined;
    await running?.limiter.close();
  }

  private start(): Running {
    const { storage } = this.settings;
    const store = storage === 'memory' ? undefined : new OpeningStore(storage);
    const running: Running = {
      limiter: new Limiter(this.settings, store ?? 'memory', new Logger('RateLimit')),
    };
    // Only the ledger is opened, because there are no policies to check and no overrides to read.
    running.limiter.ledger.open().then(
      () => store?.stopWaiting(),
      (mistake: Error) => (running.mistake = mistake),
    );
    return running;
  }
}

function unsetLimit(throttlerName: string, limit: unknown): string {
  return (
    `The throttler ${JSON.stringify(throttlerName)} refuses nobody, because its limit is ${String(limit)}. ` +
    "Give it a number in ThrottlerModule's options or in @Throttle()."
  );
}
