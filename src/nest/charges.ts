import type { ExecutionContext } from '@nestjs/common';
import { type Limit, parseCost, parseMaximum } from '../core/policy.js';
import { createCharge, type LimitCharge } from '../limiter/charge.js';
import { clientOfAddress, clientOfKey } from '../limiter/client.js';
import { byIp, rememberAddress } from './key-functions.js';

/** A request, as the functions of a policy see it. */
export interface Caller {
  readonly req: unknown;
  readonly context: ExecutionContext | undefined;
  /** Its address or, for IPv6, its prefix. */
  readonly address: string;
}

/** What a request owes each of its limits. There is no promise unless a limit has a function to call. */
export function chargesOf(
  limits: readonly Limit[],
  caller: Caller,
  cost?: number,
): LimitCharge[] | Promise<LimitCharge[]> {
  if (!limits.every(isConstant)) return computeCharges(limits, caller, cost);
  const client = clientOfAddress(caller.address);
  return limits.map((limit) => createCharge(limit, client, limit.maxRequests, cost ?? limit.cost));
}

/** Whether a limit's maximum and cost are known without a request. */
export function hasConstantTerms(limit: Limit): limit is Limit & { maxRequests: number; cost: number } {
  return typeof limit.maxRequests === 'number' && typeof limit.cost === 'number';
}

function isConstant(limit: Limit): limit is Limit & { maxRequests: number; cost: number } {
  return hasConstantTerms(limit) && !limit.skip && isByIp(limit);
}

function isByIp({ keyFunction }: Limit): boolean {
  return !keyFunction || keyFunction === byIp;
}

async function computeCharges(
  limits: readonly Limit[],
  caller: Caller,
  cost?: number,
): Promise<LimitCharge[]> {
  const { req, context } = caller;
  const charges = await Promise.all(
    limits.map(async (limit) => {
      if (limit.skip && (await limit.skip(req, context))) return [];
      return computeCharge(limit, await clientOf(limit, caller), req, context, cost);
    }),
  );
  return charges.flat();
}

export async function clientOf(limit: Limit, { req, context, address }: Caller): Promise<string> {
  if (isByIp(limit)) return clientOfAddress(address);
  rememberAddress(req, address);
  const key = await limit.keyFunction?.(req, context);
  const isKey = typeof key === 'string' ? key !== '' : Number.isFinite(key);
  return isKey ? clientOfKey(key as string | number) : clientOfAddress(address);
}

export async function computeCharge(
  limit: Limit,
  client: string,
  req: unknown,
  context: ExecutionContext | undefined,
  cost?: number,
): Promise<LimitCharge> {
  const { maxRequests, strategy } = limit;
  const place = `what a function of the policy ${limit.name} returned`;
  const maximum =
    typeof maxRequests === 'number'
      ? maxRequests
      : parseMaximum(await maxRequests(req, context), strategy, place);
  cost ??= typeof limit.cost === 'number' ? limit.cost : parseCost(await limit.cost(req, context), place);
  return createCharge(limit, client, maximum, cost);
}
