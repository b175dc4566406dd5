import type { Admission } from './admission.js';

/** A connection can outlive any number of its messages. */
const MAX_PER_SHARED_REQUEST = 64;

const OWN = Symbol('RateLimitAdmission');
const AT_EDGE = Symbol('RateLimitEdgeAdmission');
const shared = new WeakMap<object, Admission[]>();

interface Marked {
  [OWN]?: Admission;
  [AT_EDGE]?: Admission;
  /** Node's own request, within Fastify's. */
  readonly raw?: Marked;
}

/** For an HTTP request, which has one admission. A property costs much less than an entry in a `WeakMap`. */
export function attachAdmission(req: object, admission: Admission): void {
  (req as Marked)[OWN] = admission;
}

/** `req` is Node's own request, since the platform may not have wrapped it yet. */
export function attachEdgeAdmission(req: object, admission: Admission): void {
  (req as Marked)[AT_EDGE] = admission;
}

export function edgeAdmissionOf(req: unknown): Admission | undefined {
  const { raw = req } = Object(req) as Marked;
  return (Object(raw) as Marked)[AT_EDGE];
}

/** For a `req` that serves several calls, as in GraphQL and on a WebSocket, or that is the app's own data. */
export function associateAdmission(req: unknown, admission: Admission): void {
  if (typeof req !== 'object' || req === null) return;
  shared.set(req, [admission, ...(shared.get(req) ?? []).slice(0, MAX_PER_SHARED_REQUEST - 1)]);
}

/** The latest first. */
export function admissionsOf(req: object): Admission[] {
  const own = (req as Marked)[OWN] ?? edgeAdmissionOf(req);
  return [...(shared.get(req) ?? []), ...(own ? [own] : [])];
}
