// An open load: checks arrive at a set rate, whether or not earlier ones have been answered.
import { setTimeout as sleep } from 'node:timers/promises';
import { heapBytes } from './heap-bytes.mjs';
import { openLimiter } from './limiters.mjs';

const KEYS = 10_000;
const FLOODED_KEYS = 100;
const BYSTANDERS_PER_SECOND = 200;
/** Keeps the event loop turning when the process cannot send as fast as it is told to. */
const MOST_PER_TURN = 1000;
const LONGEST_RECOVERY_MS = 30_000;

export async function open(options) {
  // With the module's default timeout, which is what an app sheds by.
  const { check, isSound } = await openLimiter(options, { storeTimeoutMs: undefined });
  const idleBytes = heapBytes();

  /** Sends for so long, and waits for every answer. `lagMs` is how long after the end the last one came. */
  async function offer(perSecond, durationMs, keyOf, atEnd) {
    const total = Math.ceil((perSecond * durationMs) / 1000);
    const startMs = performance.now();
    const elapsedMs = () => performance.now() - startMs;
    let [sent, answered, degraded] = [0, 0, 0];
    const count = (decision) => {
      answered++;
      if (!isSound(decision)) degraded++;
    };
    while (sent < total && elapsedMs() < 2 * durationMs) {
      const due = Math.min(total, sent + MOST_PER_TURN, 1 + (perSecond * elapsedMs()) / 1000);
      while (sent < due) check(keyOf(sent++)).then(count);
      await sleep(1);
    }
    const sentPerSecond = (sent * 1000) / Math.max(durationMs, elapsedMs());
    await atEnd?.();
    while (answered < sent) await sleep(1);
    return { sent, sentPerSecond, degraded, lagMs: elapsedMs() - durationMs };
  }

  return {
    offer: (perSecond, durationMs) => offer(perSecond, durationMs, (index) => `user:${index % KEYS}`),

    async recover() {
      const endMs = performance.now() + LONGEST_RECOVERY_MS;
      while (!isSound(await check('probe'))) {
        if (performance.now() > endMs) throw new Error('The limiter did not go back to its store.');
        await sleep(100);
      }
    },

    async flood(perSecond, durationMs) {
      let heldBytes;
      const bystanding = offer(BYSTANDERS_PER_SECOND, durationMs, (index) => `user:${index}`);
      // Weighing stops the process, so it waits until the bystanders have their answers.
      const weigh = () => bystanding.then(() => (heldBytes = heapBytes() - idleBytes));
      const flood = await offer(perSecond, durationMs, (index) => `flood:${index % FLOODED_KEYS}`, weigh);
      return { flood, bystanders: await bystanding, heldBytes };
    },
  };
}
