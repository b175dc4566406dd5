import {
  applyDecorators,
  type CanActivate,
  type ExecutionContext,
  Injectable,
  Module,
  Scope,
  UseGuards,
} from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { byHeader, RateLimit, type RateLimitOptions } from 'nestjs-rate-limits';
import { type AppOptions, statusesOf } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { inputOf, startOn, TRANSPORTS } from '../support/every-transport.js';
import { countingStore } from '../support/observed.js';

const users = new WeakMap<ExecutionContext, string>();

/** The input is the user's name, unless it is `bad`. */
@Injectable()
class Auth implements CanActivate {
  async canActivate(context: ExecutionContext) {
    users.set(context, inputOf(context));
    return inputOf(context) !== 'bad';
  }
}

@Module({ providers: [{ provide: APP_GUARD, useClass: Auth }] })
class AuthModule {}

const GLOBAL_GUARDS: Record<string, AppOptions> = {
  'the root module': { providers: [{ provide: APP_GUARD, useClass: Auth }] },
  'another module': { imports: [AuthModule] },
  useGlobalGuards: { configure: (app) => app.useGlobalGuards(new Auth()) },
  'request scope': { providers: [{ provide: APP_GUARD, useClass: Auth, scope: Scope.REQUEST }] },
};

/** It needs nothing from a guard, and names one client on every transport. */
const early = (fields: RateLimitOptions = {}) => ({
  name: 'early',
  keyFunction: byHeader('x-none'),
  ...fields,
});
const perUser = (fields: RateLimitOptions = {}): RateLimitOptions => ({
  name: 'user',
  keyFunction: (_req, context) => users.get(context) ?? 'nobody',
  ...fields,
});

describe.each(TRANSPORTS)('on %s', (transport) => {
  const hasGlobals = transport !== 'a microservice without global guards';
  const start = (limits: RateLimitOptions[], app?: AppOptions, options = {}) =>
    startOn(
      transport,
      options,
      { onMethod: RateLimit(limits), onClass: app ? undefined : UseGuards(Auth) },
      app,
    );

  if (hasGlobals) {
    it.each(Object.keys(GLOBAL_GUARDS))('a guard from %s stands between the stages', async (source) => {
      const limits = [early({ maxRequests: 4 }), perUser({ maxRequests: 1, afterGuards: true })];
      const { calls, events } = await start(limits, GLOBAL_GUARDS[source]);
      expect(await calls('ada ada bob bad bad bad')).toBe('ok refused ok failed failed refused');
      expect(events).toEqual(['allowed', 'refused', 'allowed', 'allowed', 'allowed', 'refused']);
    });

    it("a keyFunction sees what the root module's guard set", async () => {
      const { calls } = await start([perUser({ maxRequests: 1 })], GLOBAL_GUARDS['the root module']);
      expect(await calls('ada bob ada bad bad')).toBe('ok ok refused failed failed');
    });

    it('beforeGuards moves it ahead', async () => {
      const limits = [perUser({ maxRequests: 2, beforeGuards: true })];
      const { calls } = await start(limits, GLOBAL_GUARDS['the root module']);
      expect(await calls('bad bad ada')).toBe('failed failed refused');
    });
  }

  it("the first stage comes before the class's guard, and a call that it turns away counts once", async () => {
    const { calls, events } = await start([early({ maxRequests: 2 }), perUser({ afterGuards: true })]);
    expect(await calls('bad ada bad')).toBe('failed ok refused');
    expect(events).toEqual(['allowed', 'allowed', 'refused']);
  });

  it('all stages are one store call when no guard stands between them', async () => {
    const { storage, commands } = countingStore();
    const { calls } = await start(
      [early(), perUser(), perUser({ name: 'late', afterGuards: true })],
      {},
      { storage },
    );
    commands.length = 0;
    expect(await calls('a a')).toBe('ok ok');
    expect(commands).toEqual(['consume', 'consume']);
  });
});

describe.each(['Express', 'Fastify'] as const)('over HTTP on %s', (transport) => {
  const onMethod = applyDecorators(
    RateLimit([{ name: 'ip', maxRequests: 50 }, perUser({ maxRequests: 2, afterGuards: true })]),
    UseGuards(Auth),
  );

  it('five requests under two stages are two allowed and three refused, and the refused spend nothing', async () => {
    const { http, events, service } = await startOn(transport, {}, { onMethod });
    await http.get('/?input=ada').expect(200).expect('x-ratelimit-limit', '2');
    expect(await statusesOf(4, () => http.get('/?input=ada'))).toEqual([200, 429, 429, 429]);
    expect(events).toEqual(['allowed', 'allowed', 'refused', 'refused', 'refused']);
    expect((await service.peek({ ip: '127.0.0.1' }, 'ip')).used).toBe(2);
  });

  it('a stage that is decided after the client has left still reports its threshold', async () => {
    let letGo: ((passes: boolean) => void) | undefined;
    const slowGuard = { canActivate: () => new Promise<boolean>((resolve) => (letGo = resolve)) };
    const limits = [early(), perUser({ maxRequests: 1, thresholds: [1], afterGuards: true })];
    const onMethod = applyDecorators(RateLimit(limits), UseGuards(slowGuard));
    const { call, events } = await startOn(transport, {}, { onMethod });
    const client = new AbortController();
    void call('ada', client);
    await eventually(() => expect(letGo).toBeDefined());
    client.abort();
    await eventually(() => expect(events).toEqual(['allowed']));
    letGo!(true);
    await eventually(() => expect(events).toEqual(['allowed', 'threshold']));
  });

  it('a flood that the late stage refuses costs the store less than a call for each request', async () => {
    const { storage, commands } = countingStore();
    const { http, service } = await startOn(transport, { storage }, { onMethod });
    await statusesOf(3, () => http.get('/?input=ada'));
    commands.length = 0;
    expect(new Set(await statusesOf(30, () => http.get('/?input=ada')))).toEqual(new Set([429]));
    expect(commands.length).toBeLessThan(30);
    await service.flush();
    expect((await service.peek({ ip: '127.0.0.1' }, 'ip')).used).toBe(2);
  });
});
