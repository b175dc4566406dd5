// Checks a fixed set of clients in turn.
import { heapBytes } from './heap-bytes.mjs';
import { openLimiter } from './limiters.mjs';
import { runCount, runFor } from './load.mjs';

/** A prime, so that stepping by it reaches every key, and neighbours in time are not neighbours in an index. */
const STRIDE = 7919;

export async function open(options) {
  const limiter = await openLimiter(options);
  const keys = Array.from({ length: options.keys }, (_, i) => `user:${(i * STRIDE) % options.keys}`);
  const inMemory = options.place.store === 'memory';
  const emptyBytes = options.weighs && heapBytes();
  let cursor = options.startAt;
  let firstVisits = 0;
  const passLengths = [];
  const nextKey = () => keys[cursor++ % keys.length];
  const visitsUpTo = (end, position) => Math.ceil((end - position) / keys.length);
  const checksOn = (position) =>
    firstVisits / keys.length +
    (visitsUpTo(cursor, position) - visitsUpTo(options.startAt, position)) +
    passLengths.filter((length) => length > position).length;

  return {
    // In another order than the timed checks: real clients do not return in the order that they first came.
    visitAll: () => runCount(keys.length, limiter, () => keys[(firstVisits++ * STRIDE) % keys.length]),
    warmUp: (inFlight, count) => runCount(count, limiter, nextKey, inFlight),
    run: (inFlight, durationMs) => runFor(durationMs, inFlight, limiter, nextKey, { inMemory }),
    /** Checks each of the first so many keys once. */
    pass(inFlight, length) {
      passLengths.push(length);
      let position = 0;
      return runCount(length, limiter, () => keys[position++], inFlight);
    },
    due: (position) => (limiter.givesBack ? 0 : checksOn(position)),
    spent: (position) => limiter.spent(keys[position]),
    bytes: () => heapBytes() - emptyBytes,
  };
}
