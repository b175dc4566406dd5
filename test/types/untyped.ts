// With no RateLimitTypes, any name and any request compile, and what a program reads keeps its type.
import type { ObjectId } from 'mongodb';
import { RateLimit, RateLimitModule, SkipRateLimit } from 'nestjs-rate-limits';
import type { RateLimitCheckOptions, RateLimitClient, RateLimitModuleOptions } from 'nestjs-rate-limits';
import type { RateLimitOverrideOptions, RateLimitPolicy, RateLimitService } from 'nestjs-rate-limits';

declare const name: string;

RateLimit('any name');
RateLimit(name, name);
RateLimit([name, { name, policy: name, keyFunction: (req) => req.any.field }]);
RateLimit({ cost: (req: { size: number }) => req.size, count: (_outcome, req: string) => req === '' });
SkipRateLimit(name, [name]);
RateLimitModule.forRoot({ policies: { [name]: {} }, limits: [name] });

export const limitTo = <Max extends string>(max: Max) => RateLimit(max, 60);
export const spread = (...args: [number, number?]) => RateLimit(...args);
export const policyOf = ({ policies = {} }: RateLimitModuleOptions): RateLimitPolicy => policies[name];
export const costOf = ({ cost = 1 }: RateLimitCheckOptions): number => cost;
export const maximumOf = ({ maxRequests }: RateLimitOverrideOptions): number => maxRequests;
export const textOf = (client: RateLimitClient) =>
  typeof client === 'object' ? ('ip' in client ? client.ip : client.req) : client.toString(10);

RateLimit(5n, 60n);
RateLimit({ maxRequests: () => 5n, cost: 2n, windowSeconds: async () => 60n, blockSeconds: [1n, 2n] });

export async function calls(service: RateLimitService, id: ObjectId, costs: Record<string, number>) {
  await service.settle(await service.consume(id, name, { cost: 5n }), costs);
  await service.settle(await service.enforce(5n), 7n);
  await service.block(Buffer.of(1), 60n);
  await service.override(id, name, { maxRequests: 5n, seconds: 60n });
  // @ts-expect-error -- a whole user is no key
  await service.consume({ id, name });
}
