import type { ServerResponse } from 'node:http';
import { Timers } from '../core/timers.js';
import { onResponseEnd, rawOf } from '../http/exchange.js';
import { responseTo } from './transports/responses.js';

/** How long a handler gets to settle its estimate after its client has left. */
const SETTLING_MS = 1000;

/**
 * Makes the function that tells a manual check when its HTTP request has ended. Nothing follows the handler of
 * such a check, so this goes by the response. Call it at start-up, outside any request.
 */
export function watchRequestEnds(): (req: object, listener: () => void) => boolean {
  const timers = new Timers();
  return (req, listener) => {
    const response = responseTo(req);
    const raw = response && rawOf<ServerResponse>(response);
    // A test's stand-in for a response may emit no events.
    if (typeof raw?.on !== 'function') return false;
    onResponseEnd(raw, (isComplete) => (isComplete ? listener() : timers.after(SETTLING_MS, listener)));
    return true;
  };
}
