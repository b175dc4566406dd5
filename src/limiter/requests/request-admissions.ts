import type { Admission } from './admission.js';
import type { Decision } from '../charges/decision.js';
import type { ManualCall } from '../manual/manual-call.js';

/** What a request has been through: the guard's stages, or a manual check that was given `{ req }`. */
export type Call = Admission | ManualCall;

/** The most admissions, and the most manual calls, that are kept for one `req`. A WebSocket has no end of them. */
const MAX_CALLS = 64;

const CALLS = Symbol('RateLimitCalls');
const AT_EDGE = Symbol('RateLimitEdgeAdmission');
const callsByRequest = new WeakMap<object, Call[]>();
const withSkippedCost = new WeakSet<object>();

interface Marked {
  [CALLS]?: Call[];
  [AT_EDGE]?: Admission;
  readonly headers?: object;
  /** Node's own request, within Fastify's. */
  readonly raw?: Marked;
}

/** Node's own request if `req` wraps one, so that Fastify's handlers and its middleware find the same calls. */
function unwrap(req: object): Marked {
  const { raw } = req as Marked;
  return raw?.headers ? raw : req;
}

function isObject(req: unknown): req is object {
  return typeof req === 'object' && req !== null;
}

/** The calls on an unwrapped request, oldest first. */
function listOn(request: Marked): Call[] | undefined {
  return request[CALLS] ?? callsByRequest.get(request);
}

/** For an HTTP request. It keeps the list in a property, which costs much less than an entry in a `WeakMap`. */
export function attachAdmission(req: object, admission: Admission): void {
  const request = unwrap(req);
  (request[CALLS] ??= callsByRequest.get(request) ?? []).push(admission);
}

/** For any `req`. It adds no property, because `req` may be the app's own data, as a message's is. */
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

/** The calls after the edge, oldest first. */
export function callsOf(req: unknown): readonly Call[] {
  return (isObject(req) && listOn(unwrap(req))) || [];
}

/** The decisions that charged the request, from the edge on, oldest first. */
export function decisionsOf(req: unknown): Decision[] {
  const atEdge = edgeAdmissionOf(req)?.decisions ?? [];
  return [...new Set([...atEdge, ...callsOf(req).flatMap(({ decisions }) => decisions)])];
}

/** Notes that `@SkipRateLimit` took a limit that sets a `cost` off this request's route. */
export function noteSkippedCost(req: unknown): void {
  if (isObject(req)) withSkippedCost.add(unwrap(req));
}

export function hasSkippedCost(req: object): boolean {
  return withSkippedCost.has(unwrap(req));
}
