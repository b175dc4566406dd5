import type { Admission } from './admission.js';
import type { Decision } from '../charges/decision.js';
import type { ManualCall } from '../manual/manual-call.js';

/** A check that was made on a request: by the guard, or by a manual check that was given `{ req }`. */
export type Call = Admission | ManualCall;

/**
 * The most guard checks, and the most manual checks, to keep for one `req`. A WebSocket connection uses one
 * `req` for all its messages, so its list would otherwise grow without bound.
 */
const MAX_CALLS = 64;

const CALLS = Symbol('RateLimitCalls');
const AT_EDGE = Symbol('RateLimitEdgeAdmission');
const callsByRequest = new WeakMap<object, Call[]>();
const withSkippedCost = new WeakSet<object>();
const connections = new WeakSet<object>();

interface Marked {
  [CALLS]?: Call[];
  [AT_EDGE]?: Admission;
  readonly headers?: object;
  /** On a Fastify request, the Node request that it wraps. */
  readonly raw?: Marked;
}

/**
 * Returns the Node request inside a Fastify request, or else `req` itself. Fastify gives handlers the outer one
 * and middleware the inner one, and both must find the same calls.
 */
function unwrap(req: object): Marked {
  const { raw } = req as Marked;
  return raw?.headers ? raw : req;
}

function isObject(req: unknown): req is object {
  return typeof req === 'object' && req !== null;
}

/** Returns the checks recorded for a request that `unwrap` returned, oldest first. */
function listOn(request: Marked): Call[] | undefined {
  return request[CALLS] ?? callsByRequest.get(request);
}

/**
 * Records an admission on an HTTP request. It uses a symbol property, which is much faster than a `WeakMap`
 * entry.
 */
export function attachAdmission(req: object, admission: Admission): void {
  const request = unwrap(req);
  (request[CALLS] ??= callsByRequest.get(request) ?? []).push(admission);
}

/**
 * Records a check for any kind of `req`, and drops the oldest beyond `MAX_CALLS`. It uses a `WeakMap` and adds
 * no property, because `req` may be the app's own data, such as a message's payload.
 */
export function associateAdmission(req: unknown, call: Call): void {
  if (!isObject(req)) return;
  const request = unwrap(req);
  const calls = listOn(request);
  if (!calls) return void callsByRequest.set(request, [call]);
  const alike = calls.filter(({ isManual }) => isManual === call.isManual);
  if (alike.length >= MAX_CALLS) calls.splice(calls.indexOf(alike[0]), 1);
  calls.push(call);
}

export function attachEdgeAdmission(req: object, admission: Admission): void {
  unwrap(req)[AT_EDGE] = admission;
}

export function edgeAdmissionOf(req: unknown): Admission | undefined {
  return isObject(req) ? unwrap(req)[AT_EDGE] : undefined;
}

/** Returns the checks made on a request, oldest first, except for that of `edgeLimits`. */
export function callsOf(req: unknown): readonly Call[] {
  return (isObject(req) && listOn(unwrap(req))) || [];
}

/** Returns the decisions that charged the request, oldest first, including that of `edgeLimits`. */
export function decisionsOf(req: unknown): Decision[] {
  const atEdge = edgeAdmissionOf(req)?.decisions ?? [];
  return [...new Set([...atEdge, ...callsOf(req).flatMap(({ decisions }) => decisions)])];
}

/** Records that each guard check on this `req` is a message of its own, as on a WebSocket. */
export function noteConnection(req: unknown): void {
  if (isObject(req)) connections.add(unwrap(req));
}

/**
 * Returns the decisions that a refund of the request gives back. On a connection, those are only the latest
 * message's, because the earlier messages have been served.
 */
export function refundableDecisionsOf(req: object): Decision[] {
  if (!connections.has(unwrap(req))) return decisionsOf(req);
  const calls = callsOf(req);
  return calls.slice(calls.findLastIndex(({ isManual }) => !isManual)).flatMap(({ decisions }) => decisions);
}

/**
 * Records that `@SkipRateLimit` removed a limit with a `cost` from this request's route, so that `settle` with
 * a plain number does not apply that number to another limit.
 */
export function noteSkippedCost(req: unknown): void {
  if (isObject(req)) withSkippedCost.add(unwrap(req));
}

export function hasSkippedCost(req: object): boolean {
  return withSkippedCost.has(unwrap(req));
}
