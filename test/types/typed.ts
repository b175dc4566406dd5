import type { IncomingMessage } from 'node:http';
import { byHeader, byIp, RateLimit, RateLimitModule, SkipRateLimit } from 'nestjs-rate-limits';
import type { RateLimitPolicy, RateLimitService } from 'nestjs-rate-limits';
import { createRateLimiter } from 'nestjs-rate-limits/limiter';

interface AuthedRequest extends IncomingMessage {
  account: { id: bigint; quota: bigint; seconds: number; zone: string | null; since: Date };
}

declare module 'nestjs-rate-limits' {
  interface RateLimitTypes {
    request: AuthedRequest;
    policy: 'plan' | 'login';
  }
}

const plan: RateLimitPolicy = {
  keyFunction: (req) => req.account.id,
  maxRequests: async (req) => req.account.quota,
  windowSeconds: (req) => req.account.seconds,
  timeZone: (req) => req.account.zone,
  anchor: (req) => req.account.since,
};

export const wrongRequests: RateLimitPolicy = {
  // @ts-expect-error -- no such field
  keyFunction: (req) => req.user,
  // @ts-expect-error -- no such field
  maxRequests: (req) => req.user,
  // @ts-expect-error -- no such field
  windowSeconds: (req) => req.user,
  // @ts-expect-error -- no such field
  cost: (req) => req.user,
  // @ts-expect-error -- no such field
  skip: (req) => req.user,
  // @ts-expect-error -- no such field
  timeZone: (req) => req.user,
  // @ts-expect-error -- no such field
  anchor: (req) => req.user,
  // @ts-expect-error -- no such field
  count: (_outcome, req) => req.user,
};

RateLimitModule.forRoot({ policies: { plan }, limits: ['default', 'plan'], edgeLimits: 'login' });
RateLimitModule.forRoot({ keyFunction: byHeader('x-api-key'), policies: { login: { keyFunction: byIp } } });
RateLimitModule.forRootAsync({ useFactory: () => ({ policies: { plan }, limits: ['plan'] }) });
// @ts-expect-error -- no such field
RateLimitModule.forRoot({ headers: (_decision, req) => ({ 'X-User': req.user }) });
// @ts-expect-error -- misspelt
RateLimitModule.forRoot({ policies: { paln: plan } });
// @ts-expect-error -- misspelt
RateLimitModule.forRoot({ limits: ['paln'] });
// @ts-expect-error -- misspelt
RateLimitModule.forRoot({ edgeLimits: { policy: 'paln' } });
// @ts-expect-error -- misspelt
RateLimitModule.forRootAsync({ useFactory: () => ({ limits: ['paln'] }) });

RateLimit();
RateLimit('');
RateLimit('plan');
RateLimit(['login', { policy: 'plan', cost: 5n }, { name: 'login' }]);
RateLimit(5, 60);
RateLimit('10,000', '60');
RateLimit(process.env.MAX);
RateLimit(process.env.MAX ?? 5, process.env.WINDOW, 'tokenBucket');
SkipRateLimit('plan', ['login', 'default']);
// @ts-expect-error -- misspelt
RateLimit('paln');
// @ts-expect-error -- misspelt
RateLimit('2fa');
// @ts-expect-error -- misspelt
RateLimit(['plan', 'lgoin']);
// @ts-expect-error -- misspelt
RateLimit({ policy: 'paln' });
// @ts-expect-error -- misspelt
RateLimit({ name: 'paln' });
// @ts-expect-error -- misspelt
SkipRateLimit('paln');
// @ts-expect-error -- no such field
RateLimit({ keyFunction: (req) => req.user });

export async function calls(service: RateLimitService, req: AuthedRequest) {
  const decision = await service.enforce({ req }, ['plan', 'login']);
  await service.settle(decision, { plan: 5n });
  for (const { client, policy } of await service.overrides()) await service.clearOverride(client, policy);

  // @ts-expect-error -- misspelt
  await service.consume('a', 'paln');
  // @ts-expect-error -- misspelt
  await service.peek('a', ['paln']);
  // @ts-expect-error -- misspelt
  await service.enforce('a', { policy: 'paln' });
  // @ts-expect-error -- misspelt
  await service.settle(decision, { paln: 5 });
  // @ts-expect-error -- misspelt
  await service.reset('a', 'paln');
  // @ts-expect-error -- misspelt
  await service.block('a', 60, 'paln');
  // @ts-expect-error -- misspelt
  await service.unblock('a', 'paln');
  // @ts-expect-error -- misspelt
  await service.override('a', 'paln', { maxRequests: 1 });
  // @ts-expect-error -- misspelt
  await service.clearOverride('a', 'paln');
  // @ts-expect-error -- the declaration holds for this entry point too
  await createRateLimiter({ limits: 'paln' });
}
