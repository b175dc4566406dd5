import type { Admission } from './admission.js';

/** A connection can outlive any number of its messages. */
const MAX_PER_SHARED_REQUEST = 64;

const OWN = Symbol('RateLimitAdmission');
const shared = new WeakMap<object, Admission[]>();

interface Marked {
  [OWN]?: Admission;
}

/** For an HTTP request, which has one admission. A property costs much less than an entry in a `WeakMap`. */
export function attachAdmission(req: object, admission: Admission): void {
  (req as Marked)[OWN] = admission;
}

export function attachedAdmission(req: object): Admission | undefined {
  return (req as Marked)[OWN];
}

/** For a `req` that serves several calls, as in GraphQL and on a WebSocket, or that is the app's own data. */
export function associateAdmission(req: unknown, admission: Admission): void {
  if (typeof req !== 'object' || req === null) return;
  shared.set(req, [admission, ...(shared.get(req) ?? []).slice(0, MAX_PER_SHARED_REQUEST - 1)]);
}

/** The latest first. */
export function admissionsOf(req: object): Admission[] {
  const own = attachedAdmission(req);
  return [...(shared.get(req) ?? []), ...(own ? [own] : [])];
}
