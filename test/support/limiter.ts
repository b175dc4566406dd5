import { createRateLimiter, type RateLimiterOptions, STORE_FEATURES } from 'nestjs-rate-limits/limiter';
import type { RateLimitEvent, RateLimitStore, StoreCommand } from 'nestjs-rate-limits/limiter';
import { ManualClock } from '../../src/testing/manual-clock.js';
import { Limiter } from '../../src/limiter/limiter.js';
import { parseSettings } from '../../src/limiter/settings.js';
import { EVENT_TYPES } from '../../src/limiter/reporting/subscriptions.js';
import { MemoryStore } from '../../src/stores/memory/memory-store.js';

const running: { close(): Promise<void> }[] = [];

afterEach(async () => {
  const closed = Promise.all(running.splice(0).map((limiter) => limiter.close()));
  if (jest.isMockFunction(setTimeout) || 'clock' in setTimeout) await jest.advanceTimersByTimeAsync(5000);
  await closed;
  jest.useRealTimers();
  jest.restoreAllMocks();
});

/** The engine itself, not yet opened, with no log. */
export function limiterOn(store: RateLimitStore | 'memory', options: RateLimiterOptions = {}) {
  const settings = parseSettings(options, { location: 'a test', parsers: {}, defaults: {} });
  return new Limiter(settings, store, { log() {}, warn() {}, error() {} });
}

/** A limiter with no Nest, on the returned manual clock unless given another. It is closed after the test. */
export async function startLimiter(options: RateLimiterOptions = {}) {
  const clock = new ManualClock();
  const logs: string[] = [];
  jest.spyOn(console, 'error').mockImplementation((_tag, message) => void logs.push(message));
  const limiter = await createRateLimiter({ clock: clock.now, logRefusals: false, ...options });
  running.push(limiter);
  const events: RateLimitEvent[] = [];
  for (const type of EVENT_TYPES) limiter.on(type, (event) => events.push(event));
  const eventsOf = (type: string): any[] => events.filter((event) => event.type === type);
  return { limiter, clock, logs, events, eventsOf };
}

/** A shared store in this process. `link` has the hooks by which a test delays or loses a command or its reply. */
export function fakeStore({ isBasic = false, clock = undefined as (() => number) | undefined } = {}) {
  const memory = new MemoryStore(100_000, clock);
  memory.close();
  const commands: StoreCommand[] = [];
  const texts = new Map<string, Map<string, string>>();
  const collection = (name: string) => texts.get(name) ?? texts.set(name, new Map()).get(name)!;
  const link: Record<'before' | 'after', (command?: StoreCommand) => unknown> = { before() {}, after() {} };

  const execute = async (command: StoreCommand) => {
    commands.push(command);
    await link.before(command);
    if (command.abandoned) throw new Error('dropped');
    const { nowMs, outcomes } = memory.execute(command);
    await link.after(command);
    return {
      nowMs,
      outcomes: outcomes.map((outcome) => (isBasic ? { ...outcome, used: undefined } : outcome)),
    };
  };
  const records = {
    put: async (name, { id, text }) => void (await link.before(), collection(name).set(id, text)),
    remove: async (name, id) => void (await link.before(), collection(name).delete(id)),
    list: async (name) => (await link.before(), [...collection(name).values()]),
  };
  const storage: RateLimitStore = isBasic ? { execute } : { execute, records, features: STORE_FEATURES };
  return { storage, link, commands, texts };
}

export const hang = () => new Promise<never>(() => {});
export const fail = () => Promise.reject(new Error('refused'));
export const pass = (ms: number) => jest.advanceTimersByTimeAsync(ms);
