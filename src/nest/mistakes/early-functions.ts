import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import type { Limit } from '../../core/policy.js';
import { onResponseEnd, rawOf } from '../../http/exchange.js';
import type { Admission } from '../../limiter/requests/admission.js';
import { callerOfRequest } from '../../limiter/charges/charge-builder.js';
import type { LimitCharge } from '../../limiter/charges/charge.js';
import { isAddress } from '../../limiter/clients/client.js';
import type { Limiter } from '../../limiter/limiter.js';
import { type AppFunction, appFunctionsOf, type Stage } from '../../limiter/requests/stages.js';
import type { Route } from '../routes/route.js';
import type { Plan } from '../stages/plan.js';

/** What `EarlyFunctions` needs to know about a call that has passed every guard. */
export interface GuardedCall {
  readonly admission: Admission;
  /** The client's address, or for IPv6 its prefix. */
  readonly address: string;
  /** The latest stage at which the request still had no `user`. */
  readonly anonymousAt: Stage | undefined;
}

interface Request {
  readonly user?: unknown;
  readonly body?: unknown;
  readonly query?: unknown;
  readonly raw?: { readonly user?: unknown };
  readonly headers?: IncomingHttpHeaders;
}

/** A sign that a function ran too early: it gave no key, a guard has since set `user`, or the body is multipart. */
type Symptom = 'noKey' | 'user' | 'multipart';

/** One function of one limit on one route, with how often it has shown each `Symptom` of running too early. */
interface WatchedFunction {
  readonly limit: Limit;
  readonly field: AppFunction;
  readonly stage: Stage | 'edge';
  readonly isAheadOfGuards: boolean;
  readonly mentionsUser: boolean;
  readonly mentionsBody: boolean;
  readonly symptomCounts: Record<Symptom, number>;
}

/**
 * For each policy function, reads the part of a charge that it determines. `skip` only decides whether there is one.
 */
const EFFECTS: Record<AppFunction, (charge: LimitCharge) => unknown> = {
  skip: () => undefined,
  keyFunction: ({ client }) => client,
  maxRequests: ({ limit }) => limit,
  windowSeconds: ({ windowMs }) => windowMs,
  cost: ({ cost }) => cost,
  timeZone: ({ periodsMs }) => periodsMs?.[1],
  anchor: ({ periodsMs }) => periodsMs?.[1],
};

/** Whether any limit on this route has a function written by the app, which `EarlyFunctions` should watch. */
export function hasAppFunctions(route: Route, edgeLimits: readonly Limit[]): boolean {
  const limits = route.kind === 'http' ? [...edgeLimits, ...route.limits] : route.limits;
  return route.limits.length > 0 && limits.some((limit) => appFunctionsOf(limit).length > 0);
}

/**
 * Warns of a route's policy functions that run before the request has what they read, such as a `keyFunction` that
 * needs `req.user` without `afterGuards`. When a request shows a `Symptom`, the limit's charge is built again after the
 * guards, and a warning is logged only if it differs. That is done only for the 1st, 2nd, 4th, 8th (and so on) such
 * request, so a correct function is hardly ever called twice.
 */
export class EarlyFunctions {
  private readonly watchedFunctions: WatchedFunction[];

  constructor(
    private readonly limiter: Limiter,
    private readonly route: Route,
    plan: Plan,
    edgeLimits: readonly Limit[],
  ) {
    const stages = [
      ['edge', route.kind === 'http' ? edgeLimits : []],
      ['beforeGuards', plan.beforeGuards],
      ['amongGuards', plan.amongGuards],
      ['afterGuards', plan.afterGuards],
    ] as const;
    this.watchedFunctions = stages.flatMap(([stage, limits]) =>
      limits.flatMap((limit) =>
        appFunctionsOf(limit).map((field) => ({
          limit,
          field,
          stage,
          isAheadOfGuards: stage !== plan.behindGuards,
          mentionsUser: /user/i.test(String(limit[field])),
          mentionsBody: /\bbody\b/.test(String(limit[field])),
          symptomCounts: { noKey: 0, user: 0, multipart: 0 },
        })),
      ),
    );
  }

  /** Looks for functions that ran too early on this call. It always gives true, as a promise if it runs one again. */
  inspect(call: GuardedCall, req: unknown, context: ExecutionContext): true | Promise<true> {
    let pending: Promise<unknown> | undefined;
    for (const watched of this.watchedFunctions) {
      if (missesRawUser(watched, call, Object(req))) this.warnOfRawUser(watched);
      const symptom = symptomOf(watched, call, Object(req), context);
      if (!symptom || !Number.isInteger(Math.log2(++watched.symptomCounts[symptom]))) continue;
      const charge = chargeUnder(watched.limit, call);
      const verify = async (): Promise<void> => {
        if (await this.hasChanged(watched, charge, call, req, context)) this.warn(watched, symptom);
      };
      if (symptom !== 'multipart') {
        pending = Promise.all([pending, verify()]);
        continue;
      }
      // Compare at the end of the response, because a multipart body is parsed only by an interceptor or the handler.
      const response = rawOf<ServerResponse>(context.getArgByIndex(1));
      onResponseEnd(response, (isComplete) => {
        // Fastify's req.file() never sets a body, so the function cannot be tried again. Warn if it reads the body,
        // gave no key, and the upload succeeded.
        const isStreamed = isComplete && response.statusCode < 300 && (req as Request).body === undefined;
        if (isStreamed && watched.mentionsBody && gaveNoKey(watched, call)) this.warn(watched, symptom);
        else void verify();
      });
    }
    return pending?.then(() => true as const) ?? true;
  }

  private async hasChanged(
    { limit, field, stage }: WatchedFunction,
    before: LimitCharge | undefined,
    { address }: GuardedCall,
    req: unknown,
    context: ExecutionContext,
  ): Promise<boolean> {
    try {
      const caller = callerOfRequest(req, address);
      const [after] = await this.limiter.charges.forCheck(
        [limit],
        caller,
        stage === 'edge' ? undefined : context,
      );
      if (!before || !after) return field === 'skip' && !before !== !after;
      return EFFECTS[field](before) !== EFFECTS[field](after);
    } catch {
      // Ignore the error. This second call is only a diagnostic, and must not fail a request that was already admitted.
      return false;
    }
  }

  private warnOfRawUser({ limit }: WatchedFunction): void {
    const policy = JSON.stringify(limit.name);
    this.limiter.mistakes.checkOnce(`${policy} raw`, () => [
      `On ${this.route.name}, keyFunction of the policy ${policy} finds no req.user, so different users share one ` +
        'budget. On Fastify, what middleware sets is on req.raw: read req.raw.user.',
    ]);
  }

  private warn({ limit, field, stage }: WatchedFunction, symptom: Symptom): void {
    const harm =
      field === 'keyFunction'
        ? 'so different users share one budget'
        : 'so its result is wrong for this request';
    const [cause, fix] = ADVICE[symptom === 'multipart' ? symptom : stage === 'edge' ? stage : 'guard'];
    const policy = JSON.stringify(limit.name);
    // Warn once for each policy and fix, and not for each route, because one change mends them all.
    this.limiter.mistakes.checkOnce(policy + fix, () => [
      `On ${this.route.name}, ${field} of the policy ${policy} runs before ${cause}, ${harm}. ${fix}`,
    ]);
  }
}

const ADVICE = {
  guard: ['the guard that sets what it reads', 'Give the policy afterGuards: true.'],
  edge: [
    'the request has the user, body or parameters that it reads',
    'Move the policy from edgeLimits to limits, with afterGuards: true if it needs a guard.',
  ],
  multipart: [
    'the multipart body is parsed',
    'Send that field in a header or the URL, or call RateLimitService.enforce() in the handler.',
  ],
} as const;

function symptomOf(
  watched: WatchedFunction,
  call: GuardedCall,
  req: Request,
  context: ExecutionContext,
): Symptom | undefined {
  const { stage, mentionsUser, isAheadOfGuards } = watched;
  const wasAnonymous =
    stage === 'edge' || (call.anonymousAt && (call.anonymousAt === stage || stage === 'beforeGuards'));
  if (isAheadOfGuards && wasAnonymous && req.user && (mentionsUser || gaveNoKey(watched, call)))
    return isLogin(req) ? undefined : 'user';
  const isMultipart = context.getType() === 'http' && req.headers?.['content-type']?.startsWith('multipart/');
  if (isMultipart && !hasBody(req) && (watched.mentionsBody || gaveNoKey(watched, call))) return 'multipart';
  return isAheadOfGuards && gaveNoKey(watched, call) ? 'noKey' : undefined;
}

/** Whether a `keyFunction` read `req.user` and got nothing while `req.raw.user` is set, as Fastify middleware does. */
function missesRawUser(watched: WatchedFunction, call: GuardedCall, { user, raw }: Request): boolean {
  if (user || !raw?.user || !watched.mentionsUser || !gaveNoKey(watched, call)) return false;
  const source = String(watched.limit.keyFunction);
  return /\.user\b/.test(source) && !/\braw\b/.test(source);
}

/**
 * Whether a request carries a password or an OAuth code. A login is rightly counted before its guard sets `user`: with
 * `afterGuards`, failed attempts would not be counted at all.
 */
function isLogin({ body, query }: Request): boolean {
  return 'password' in Object(body) || 'code' in Object(query);
}

/**
 * Whether the body has been parsed. An empty object does not count, because Express 4 starts every request with one.
 */
function hasBody({ body }: Request): boolean {
  return Object.keys(Object(body)).length > 0;
}

/**
 * Whether a `keyFunction` found no real key: its client is an address, ends in one, or contains "undefined". That
 * covers `req.user?.id ?? req.ip` and `user:${req.user?.id}`.
 */
function gaveNoKey({ limit, field }: WatchedFunction, call: GuardedCall): boolean {
  const client = field === 'keyFunction' ? chargeUnder(limit, call)?.client : undefined;
  if (client === undefined) return false;
  return isAddress(client) || client.includes('undefined') || client.endsWith(call.address);
}

function chargeUnder(limit: Limit, { admission }: GuardedCall): LimitCharge | undefined {
  for (const { charges } of admission.decisions) {
    // Compare by name and `keyFunction`, because with a computed window the charge's policy is only a copy of the
    // limit.
    const charge = charges.find(
      ({ policy }) => policy.name === limit.name && policy.keyFunction === limit.keyFunction,
    );
    if (charge) return charge;
  }
  return undefined;
}
