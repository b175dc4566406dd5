// Holds each reply for a time that is finer than a timer's, which can be a millisecond off.
import { testSupport } from '../test-support.mjs';

const { startRelay } = testSupport('relay');

const TIMER_ERROR_MS = 2;
/** A nap blocks the thread, so it is short: what arrives meanwhile is noticed only after it. */
const NAP_MS = 0.05;
const NEVER_NOTIFIED = new Int32Array(new SharedArrayBuffer(4));

export function open() {
  const held = [];
  let holdMs = 0;

  function deliverDue() {
    while (held.length > 0 && held[0].dueMs <= performance.now()) held.shift().deliver();
    if (held.length === 0) return;
    const leftMs = held[0].dueMs - performance.now();
    if (leftMs > TIMER_ERROR_MS) return setTimeout(deliverDue, leftMs - TIMER_ERROR_MS);
    Atomics.wait(NEVER_NOTIFIED, 0, 0, Math.min(leftMs, NAP_MS));
    setImmediate(deliverDue);
  }

  function hold(deliver) {
    if (held.push({ dueMs: performance.now() + holdMs, deliver }) === 1) setImmediate(deliverDue);
  }

  return {
    holdFor: (ms) => void (holdMs = ms),
    relayTo: async (url) => (await startRelay(url, { hold })).url,
  };
}
