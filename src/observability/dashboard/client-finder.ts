import { Inject, Injectable, type OnModuleInit, type Type } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { describeError, invalid, RateLimitConfigError } from '../../core/errors.js';
import { LimiterPort } from './limiter-port.js';

/** Turns what an operator types, such as an API key or an e-mail address, into a customer. */
export interface RateLimitClientFinder {
  /**
   * Returns a made-up request of that customer, with whatever the policies' functions read from a request. If it
   * returns `undefined`, the text itself is looked up as an address or key.
   */
  requestFor(text: string): object | undefined | Promise<object | undefined>;
}

/** @internal */
export const FINDER_OPTION = Symbol('ClientFinder');
/** @internal */
export const FINDER_FIX = 'Use a provider class or an instance with a method requestFor(text).';

/** @internal */
export function isFinder(value: unknown): value is RateLimitClientFinder {
  return typeof Object(value).requestFor === 'function';
}

/**
 * Calls the app's `clientFinder`, if it has one.
 * @internal
 */
@Injectable()
export class StandIns implements OnModuleInit {
  private finder: RateLimitClientFinder | undefined;

  constructor(
    @Inject(FINDER_OPTION) private readonly option: Type | RateLimitClientFinder | null,
    @Inject(ModuleRef) private readonly modules: ModuleRef,
    @Inject(LimiterPort) private readonly limiter: LimiterPort,
  ) {}

  async onModuleInit(): Promise<void> {
    const { option } = this;
    if (!option) return;
    const finder: unknown = isFinder(option) ? option : await this.instanceOf(option);
    if (!isFinder(finder))
      throw invalid('clientFinder', option, 'RateLimitDashboardModule.forRoot()', FINDER_FIX);
    this.finder = finder;
  }

  /**
   * Returns the finder's request for this text, if any. It rejects if the finder fails, because falling back to the
   * text could change the wrong budgets.
   */
  async requestFor(text: string): Promise<object | undefined> {
    try {
      const req: unknown = (await this.finder?.requestFor(text)) ?? undefined;
      if (req === undefined || typeof req === 'object') return req as object | undefined;
      throw new TypeError(`It returned a ${typeof req}. Return a stand-in request, or undefined.`);
    } catch (error) {
      // Remove the text from the logged error, because it may be a secret and a database's error may quote it.
      const cause = describeError(error).replaceAll(text, '…');
      this.limiter.events.emit('fault', `The dashboard's clientFinder failed: ${cause}`);
      throw new RateLimitConfigError("The app's search for this client failed. Its log has the cause.");
    }
  }

  /**
   * Returns the app's instance of the class if a module provides it. Otherwise creates one, which can inject from
   * `imports`.
   */
  private instanceOf(type: Type): unknown {
    try {
      return this.modules.get(type, { strict: false });
    } catch {
      return this.modules.create(type);
    }
  }
}
