import {
  applyDecorators,
  type CanActivate,
  type ExecutionContext,
  ForbiddenException,
  UseGuards,
} from '@nestjs/common';
import {
  RateLimit,
  RateLimitGuard,
  type RateLimitModuleOptions,
  type RateLimitOptions,
  type RateLimitService,
  type RateLimitStore,
} from 'nestjs-rate-limits';
import type { ManualClock } from 'nestjs-rate-limits/testing';

/** What a client learns from one call: the handler's answer, or an error. */
export type Answer = 'ok' | Record<string, any>;

/** One handler on one transport, and a real client of it. */
export interface Subject {
  /** The handler gets `input`, and answers with `handle(input)`. */
  call(input?: string): Promise<Answer>;
  clock: ManualClock;
  logs: string[];
  service: RateLimitService;
}

export interface TransportUnderTest {
  start(options: RateLimitModuleOptions, decorator: MethodDecorator): Promise<Subject>;
  /** An error of the transport's own kind, which its client sees as having these fields. */
  errorWith(fields: { reason: string }): Error;
  /** What marks a refusal and an outage to the client. */
  refused: object;
  unavailable: object;
}

export function handle(input: string): 'ok' {
  if (input === 'wrong') throw new ForbiddenException();
  return 'ok';
}

const failingStore: RateLimitStore = { execute: () => Promise.reject(new Error('down')) };

/** The policy features that must work the same on every transport. */
export function itAppliesPolicies({ start, errorWith, refused, unavailable }: TransportUnderTest): void {
  const limit = (fields: RateLimitOptions = {}) =>
    RateLimit({ name: 'calls', maxRequests: 2, windowSeconds: 60, keyFunction: () => 'ada', ...fields });

  async function outcomesOf({ call }: Subject, inputs: string): Promise<string> {
    const outcomes: string[] = [];
    for (const input of inputs.split(' ')) {
      const answer = await call(input);
      outcomes.push(answer === 'ok' ? answer : answer.retryAfterSeconds ? 'refused' : 'failed');
    }
    return outcomes.join(' ');
  }

  it('refuses with the policy and a true time to retry', async () => {
    const subject = await start({}, limit({ strategy: 'slidingWindow', message: 'Slow down.' }));
    expect(await outcomesOf(subject, 'a a')).toBe('ok ok');
    subject.clock.advance(13_000);
    const refusal = { ...refused, message: 'Slow down.', policy: 'calls', retryAfterSeconds: 47 };
    expect(await subject.call()).toMatchObject(refusal);
    subject.clock.advance(47_000);
    expect(await subject.call()).toBe('ok');
  });

  it('says when a cost can never fit', async () => {
    const { call } = await start({}, limit({ cost: 3 }));
    const message = expect.stringMatching(/Waiting will not help/);
    expect(await call()).toMatchObject({ ...refused, message, exceedsMaximum: true, retryAfterSeconds: 60 });
  });

  it('charges a call once, though the guard is also bound by hand', async () => {
    const subject = await start({}, applyDecorators(limit(), UseGuards(RateLimitGuard)));
    expect(await outcomesOf(subject, 'a a a')).toBe('ok ok refused');
  });

  it('logs one line for many refusals', async () => {
    const subject = await start({}, limit({ maxRequests: 0 }));
    expect(await outcomesOf(subject, 'a a a')).toBe('refused refused refused');
    expect(subject.logs).toEqual([expect.stringMatching(/^warn: Refused key:/)]);
  });

  it.each<[RateLimitOptions, string, string]>([
    [{ count: 'failures' }, 'a a a wrong wrong a', 'ok ok ok failed failed refused'],
    [{ count: 'successes' }, 'wrong wrong wrong a a a', 'failed failed failed ok ok refused'],
    [{ resetOnSuccess: true }, 'wrong a wrong wrong a', 'failed ok failed failed refused'],
  ])('follows outcomes with %j', async (fields, inputs, outcomes) => {
    expect(await outcomesOf(await start({}, limit(fields)), inputs)).toBe(outcomes);
  });

  it('checks an afterGuards limit with what the other guards found', async () => {
    const users = new WeakMap<ExecutionContext, string | undefined>();
    const logins = ['ada', 'ada', 'bob', 'ada'];
    const authenticate: CanActivate = { canActivate: (context) => !!users.set(context, logins.shift()) };
    const perUser = limit({ afterGuards: true, keyFunction: (_req, context) => users.get(context) });
    const subject = await start({}, applyDecorators(perUser, UseGuards(authenticate)));
    expect(await outcomesOf(subject, 'a a a a')).toBe('ok ok ok refused');
  });

  it("throws exceptionFactory's error in place of the refusal", async () => {
    const subject = await start(
      { exceptionFactory: ({ policy }) => errorWith({ reason: `over ${policy}` }) },
      limit({ maxRequests: 0 }),
    );
    const answer = await subject.call();
    expect(answer).toMatchObject({ reason: 'over calls' });
    expect(answer).not.toHaveProperty('retryAfterSeconds');
  });

  it('keeps the standard refusal where exceptionFactory makes none', async () => {
    const subject = await start({ exceptionFactory: () => undefined }, limit({ maxRequests: 0 }));
    expect(await subject.call()).toMatchObject(refused);
  });

  /** A handler whose body calls `enforce()`. */
  async function startEnforcing(options: RateLimitModuleOptions) {
    const enforcing: MethodDecorator = (_target, _name, descriptor: PropertyDescriptor) => {
      descriptor.value = async function say() {
        await subject.service.enforce('ada', { name: 'manual', maxRequests: 1, onStoreError: 'deny' });
        return 'ok';
      };
    };
    const subject = await start(options, enforcing);
    return subject;
  }

  it("gives a refusal from enforce() the transport's own form", async () => {
    const { call, logs } = await startEnforcing({ logRefusals: false });
    expect(await call()).toBe('ok');
    expect(await call()).toMatchObject({ ...refused, policy: 'manual', retryAfterSeconds: 60 });
    expect(logs).toEqual([]);
  });

  it('does the same for an outage in enforce()', async () => {
    const { call } = await startEnforcing({ storage: failingStore });
    expect(await call()).toMatchObject(unavailable);
  });

  it("throws exceptionFactory's error from enforce()", async () => {
    const { call } = await startEnforcing({ exceptionFactory: () => errorWith({ reason: 'over' }) });
    await call();
    expect(await call()).toMatchObject({ reason: 'over' });
  });

  it("tells an outage from a refusal under onStoreError: 'deny'", async () => {
    const subject = await start({ storage: failingStore }, limit({ onStoreError: 'deny' }));
    expect(await subject.call()).toMatchObject({ ...unavailable, retryAfterSeconds: expect.any(Number) });
  });
}
