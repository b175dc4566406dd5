import type { ServerResponse } from 'node:http';
import { Timers } from '../core/timers.js';
import { onResponseEnd, rawOf } from '../http/exchange.js';
import { responseTo } from './transports/responses.js';

/** After a client disconnects, how long its handler still has to call `settle` before the request counts as ended. */
const SETTLING_MS = 1000;

/**
 * Returns a function that calls `listener` when a request's HTTP response ends, for manual checks. That function
 * returns false if it finds no response to watch. Call this at start-up, so that its timers belong to no request.
 */
export function watchRequestEnds(): (req: object, listener: () => void) => boolean {
  const timers = new Timers();
  return (req, listener) => {
    const response = responseTo(req);
    const raw = response && rawOf<ServerResponse>(response);
    // Give up if there is no response, or if it is a test's mock that emits no events.
    if (typeof raw?.on !== 'function') return false;
    onResponseEnd(raw, (isComplete) => (isComplete ? listener() : timers.after(SETTLING_MS, listener)));
    return true;
  };
}
