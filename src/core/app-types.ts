/**
 * An app can add `request`, the type of `req` in every function of a policy, and `policy`, the names of its
 * policies, by declaring this interface again inside `declare module 'nestjs-rate-limits'`. Both are optional.
 */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type -- its members are the app's to declare
export interface RateLimitTypes {}

/** The `request` of `RateLimitTypes`, or `any` if the app has declared none. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- the request's type is the app's own
export type RateLimitRequest = RateLimitTypes extends { request: infer Request } ? Request : any;

/** The `policy` of `RateLimitTypes` and `'default'`, or any string if the app has declared no names. */
export type RateLimitPolicyName = RateLimitTypes extends { policy: infer Name extends string }
  ? Name | 'default'
  : string;

/** An object whose keys are policy names. If the app has declared its policy names, only those are allowed. */
export type ByPolicy<Value> = string extends RateLimitPolicyName
  ? Record<string, Value>
  : Partial<Record<RateLimitPolicyName, Value>>;
