import type { RateLimitDecision } from '../core/decision.js';
import { describeError, RateLimitConfigError } from '../core/errors.js';
import { callback, oneOf, parseOption } from '../core/options.js';
import type { RateLimitStore } from '../core/store.js';
import { type Decision, refusalMessageOf } from './charges/decision.js';
import { Limiter } from './limiter.js';
import type { LogSink } from './reporting/log.js';
import { ManualChecks } from './manual/manual-checks.js';
import type {
  Limits,
  RateLimitCheckOptions,
  RateLimitClient,
  RateLimitId,
  RateLimiterOptions,
} from './options.js';
import { type HostOptions, parseSettings, storageParser } from './settings.js';
import { EVENT_TYPES, type RateLimitEvent, subscribe } from './reporting/subscriptions.js';

const LOCATION = 'createRateLimiter()';
const CALL_LOCATION = 'a call to the limiter';

const HOST: HostOptions<{ storage: 'memory' | RateLimitStore }> = {
  location: LOCATION,
  parsers: { storage: storageParser(['memory'], LOCATION) },
  defaults: { storage: 'memory' },
};

/** Writes a log line to standard error, so that it does not mix with a script's own output. */
const write = (message: string): void => console.error('[RateLimit]', message);
const CONSOLE: LogSink = { log: write, warn: write, error: write };

/** What `enforce` throws for a refusal. */
export class RateLimitError extends Error {
  override readonly name: string = 'RateLimitError';

  constructor(
    readonly decision: RateLimitDecision,
    message: string,
    /** It is `RATE_LIMIT_UNAVAILABLE` if the store is down and the policy has `onStoreError: 'deny'`. */
    readonly code: 'RATE_LIMITED' | 'RATE_LIMIT_UNAVAILABLE' = 'RATE_LIMITED',
  ) {
    super(message);
  }
}

/** The limiter outside Nest, for a worker or a script. */
export class RateLimiter extends ManualChecks {
  /** @internal */
  constructor(limiter: Limiter) {
    super(limiter, {
      location: CALL_LOCATION,
      addressOf(req) {
        const address = limiter.addresses.addressOf(req);
        if (address) return address;
        throw new RateLimitConfigError('The client hung up before its address could be read.');
      },
    });
  }

  /** Like `consume`, but a refusal throws a `RateLimitError`. */
  async enforce(
    client: RateLimitClient | RateLimitId,
    limits?: Limits,
    options?: RateLimitCheckOptions<number | bigint>,
  ): Promise<RateLimitDecision> {
    const decision = (await this.consume(client, limits, options)) as Decision;
    if (decision.allowed) return decision;
    const code = decision.authority === 'none' ? 'RATE_LIMIT_UNAVAILABLE' : 'RATE_LIMITED';
    throw new RateLimitError(decision, refusalMessageOf(decision), code);
  }

  /**
   * Calls `listener` with each event of this type, and returns a function that unsubscribes. If the listener
   * throws, the error is logged.
   */
  on<Type extends RateLimitEvent['type']>(
    type: Type,
    listener: (event: RateLimitEvent & { readonly type: Type }) => unknown,
  ): () => void {
    parseOption(oneOf(EVENT_TYPES), 'event type', type, CALL_LOCATION);
    parseOption(callback(), 'listener', listener, CALL_LOCATION);
    const call = async (event: RateLimitEvent): Promise<unknown> => listener(event as never);
    const report = (error: unknown): void =>
      void this.limiter.events.emit('fault', `A listener for ${type} threw: ${describeError(error)}`);
    return subscribe(this.limiter, type, (event) => void call(event).catch(report));
  }

  /**
   * Refuses the calls that are waiting for room, finishes the work in flight, and stops the limiter. The
   * database client that you gave to the store stays open.
   */
  close(): Promise<void> {
    return this.limiter.close();
  }
}

/** Makes a limiter that needs no Nest. With the same store and policy as an app, it shares that app's budgets. */
export async function createRateLimiter(options?: RateLimiterOptions): Promise<RateLimiter> {
  const settings = parseSettings(options, HOST);
  const limiter = new Limiter(settings, settings.storage, CONSOLE);
  try {
    await limiter.open();
  } catch (error) {
    await limiter.close();
    throw error;
  }
  return new RateLimiter(limiter);
}
