import type { ServerResponse } from 'node:http';
import { MAX_DELAY_MS } from '../../core/timers.js';
import { onResponseEnd, rawOf } from '../../http/exchange.js';
import type { Admission } from '../../limiter/requests/admission.js';
import type { Ending } from '../../limiter/requests/ending.js';

const ABORTED: Ending = { type: 'aborted' };

/** For how many leases a handler keeps its places while it may be waiting on a connection that has closed. */
const LEASES_AFTER_HANG_UP = 3;

/** By the request over HTTP, and else by the array of arguments: those are all that guards and interceptors share. */
const lifetimes = new WeakMap<object, Lifetime>();

function keyOf(args: unknown[], contextType: string): object {
  return contextType === 'http' ? rawOf(Object(args[0])) : args;
}

export function lifetimeOf(args: unknown[], contextType: string): Lifetime | undefined {
  return lifetimes.get(keyOf(args, contextType));
}

/** Ends an admission once its client has been answered or has left, and nothing is at work for it any more. */
export class Lifetime {
  /** How the handler ended, if it ran. */
  handlerEnding: Ending | undefined;
  /** Set by `lateGuard`, on the routes that have it. */
  hasPassedGuards = false;
  /** Called at the end. */
  readonly cleanUps: (() => void)[] = [];

  private workCount = 0;
  private computeEnding: (() => Ending) | undefined;

  /** `outer` is that of the HTTP request at the edge, which lasts at least as long as this call within it. */
  constructor(
    private readonly admission: Admission,
    args: unknown[],
    contextType: string,
    private readonly outer?: Lifetime,
  ) {
    lifetimes.set(keyOf(args, contextType), this);
    if (outer) this.cleanUps.push(outer.beginWork());
  }

  /** Whether work that began at this point would run without the concurrency places that it was given. */
  get hasLostPlaces(): boolean {
    return (this.admission.hasEnded && this.admission.tookPlaces) || this.outer?.hasLostPlaces === true;
  }

  /** Puts off the end until the returned function has been called, once. */
  beginWork(): () => void {
    this.workCount++;
    return () => {
      this.workCount--;
      this.endIfIdle();
    };
  }

  /** Over HTTP it takes both the handler and the status: a filter may turn a throw into a redirect. */
  followResponse(response: ServerResponse, typeWithoutHandler: Ending['type']): void {
    onResponseEnd(response, (isComplete) => {
      // Nest cuts the connection when a handler throws in mid-response. That request failed, and was not aborted.
      const isCutByFailure = this.handlerEnding?.type === 'failed' && wasCutByServer(response);
      if (!isComplete && !isCutByFailure) return this.abort(() => mayWaitOnClient(response));
      const status = response.statusCode;
      this.close(() => {
        // If every guard let it pass and the handler did not run, an interceptor answered or threw.
        const isBypassed = this.hasPassedGuards && (status < 300 || status === 304);
        const { type = isBypassed ? 'bypassed' : typeWithoutHandler, error } = this.handlerEnding ?? {};
        return { type: status >= 400 && type !== 'turnedAway' ? 'failed' : type, status, error };
      });
    });
  }

  /** Outside HTTP: the call has been answered. */
  succeed(): void {
    this.close(() => this.handlerEnding ?? { type: 'bypassed' });
  }

  /** Outside HTTP: the call has been answered with an error. */
  fail(type: 'failed' | 'turnedAway', error: unknown): void {
    this.close(() => ({ type, error: this.handlerEnding?.error ?? error }));
  }

  /**
   * The client has left. Work in progress keeps its places, unless `mayBeStuck` says that it may be waiting on
   * that client. Such work might never finish, so it keeps them for `LEASES_AFTER_HANG_UP` leases.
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

  /** Only the first call sets the ending. `judge` runs later, since the handler may still be at work. */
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

/** Whether a handler may be waiting for `drain`, `finish` or the body's `end`. A closed connection emits none. */
function mayWaitOnClient(response: ServerResponse): boolean {
  return response.headersSent || response.listenerCount('drain') > 0 || !response.req.complete;
}
