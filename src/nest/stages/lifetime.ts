import type { ServerResponse } from 'node:http';
import { MAX_DELAY_MS } from '../../core/timers.js';
import { onResponseEnd, rawOf } from '../../http/exchange.js';
import type { Admission } from '../../limiter/requests/admission.js';
import type { Ending } from '../../limiter/requests/ending.js';

const ABORTED: Ending = { type: 'aborted' };

/** After its client hangs up, a handler that may be stuck keeps its concurrency places for this many lease lengths. */
const LEASES_AFTER_HANG_UP = 3;

/**
 * Each call's `Lifetime`, keyed by its HTTP request or else by its array of arguments. Guards and interceptors share no
 * other object.
 */
const lifetimes = new WeakMap<object, Lifetime>();

function keyOf(args: unknown[], contextType: string): object {
  return contextType === 'http' ? rawOf(Object(args[0])) : args;
}

export function lifetimeOf(args: unknown[], contextType: string): Lifetime | undefined {
  return lifetimes.get(keyOf(args, contextType));
}

/**
 * Follows one call, and ends its admission once the client has been answered or has left, and all work has finished.
 */
export class Lifetime {
  /** How the handler ended, if it ran. */
  handlerEnding: Ending | undefined;
  /** True once the call has passed every guard. Only routes with `lateGuard` set it. */
  hasPassedGuards = false;
  /** Functions to call when the admission has ended. */
  readonly cleanUps: (() => void)[] = [];

  private workCount = 0;
  private computeEnding: (() => Ending) | undefined;

  /** `outer` is the lifetime of the same HTTP request at the edge. It is kept from ending before this one does. */
  constructor(
    private readonly admission: Admission,
    args: unknown[],
    contextType: string,
    private readonly outer?: Lifetime,
  ) {
    lifetimes.set(keyOf(args, contextType), this);
    if (outer) this.cleanUps.push(outer.beginWork());
  }

  /** Whether the call's concurrency places have already been given back, so that new work would run without them. */
  get hasLostPlaces(): boolean {
    return (this.admission.hasEnded && this.admission.tookPlaces) || this.outer?.hasLostPlaces === true;
  }

  /** Keeps the admission from ending until the returned function is called. Call that exactly once. */
  beginWork(): () => void {
    this.workCount++;
    return () => {
      this.workCount--;
      this.endIfIdle();
    };
  }

  /**
   * Ends the call when its HTTP response ends. The ending depends on both the handler's result and the status, because
   * a filter may turn a throw into a redirect. `typeWithoutHandler` applies if the handler never ran.
   */
  followResponse(response: ServerResponse, typeWithoutHandler: Ending['type']): void {
    onResponseEnd(response, (isComplete) => {
      // Nest cuts the connection when a handler throws in mid-response. That request failed, and was not aborted.
      const isCutByFailure = this.handlerEnding?.type === 'failed' && wasCutByServer(response);
      if (!isComplete && !isCutByFailure) return this.abort(() => mayWaitOnClient(response));
      const status = response.statusCode;
      this.close(() => {
        // A success that passed every guard without reaching the handler was an interceptor's answer, as from a cache.
        const isBypassed = this.hasPassedGuards && (status < 300 || status === 304);
        const { type = isBypassed ? 'bypassed' : typeWithoutHandler, error } = this.handlerEnding ?? {};
        return { type: status >= 400 && type !== 'turnedAway' ? 'failed' : type, status, error };
      });
    });
  }

  /** Ends a call outside HTTP that has been answered. If its handler never ran, it ends as `'bypassed'`. */
  succeed(): void {
    this.close(() => this.handlerEnding ?? { type: 'bypassed' });
  }

  /** Ends a call outside HTTP that has been answered with an error. */
  fail(type: 'failed' | 'turnedAway', error: unknown): void {
    this.close(() => ({ type, error: this.handlerEnding?.error ?? error }));
  }

  /**
   * Ends a call whose client has left. A running handler keeps its concurrency places until it finishes. But if
   * `mayBeStuck` says that it may be waiting on that client, it might never finish, and the places are given back after
   * `LEASES_AFTER_HANG_UP` lease lengths.
   */
  abort(mayBeStuck?: () => boolean): void {
    this.close(() => ABORTED);
    if (!mayBeStuck || this.admission.hasEnded || !this.admission.tookPlaces) return;
    const places = this.admission.decisions.flatMap(({ charges }) =>
      charges.filter(({ leaseId }) => leaseId),
    );
    const leaseMs = Math.min(...places.map(({ windowMs }) => windowMs));
    const timer = setInterval(
      () => mayBeStuck() && this.end(),
      Math.min(LEASES_AFTER_HANG_UP * leaseMs, MAX_DELAY_MS),
    ).unref();
    this.cleanUps.push(() => clearInterval(timer));
  }

  /**
   * Ends the admission as soon as no work is running. Only the first call counts. `computeEnding` runs at that later
   * moment, so that it sees the handler's result.
   */
  private close(computeEnding: () => Ending): void {
    this.computeEnding ??= computeEnding;
    this.endIfIdle();
  }

  private endIfIdle(): void {
    if (this.computeEnding && this.workCount === 0) this.end();
  }

  private end(): void {
    this.admission.end(this.computeEnding!());
    for (const cleanUp of this.cleanUps.splice(0)) cleanUp();
  }
}

/** Whether a response that had begun was closed from this side. A client that leaves ends or breaks the socket. */
function wasCutByServer({ headersSent, req }: ServerResponse): boolean {
  return headersSent && !req.socket?.errored && !req.socket?.readableEnded;
}

/**
 * Whether a handler may be stuck waiting for `drain`, `finish` or the body's `end`, which a closed connection never
 * emits.
 */
function mayWaitOnClient(response: ServerResponse): boolean {
  return response.headersSent || response.listenerCount('drain') > 0 || !response.req.complete;
}
