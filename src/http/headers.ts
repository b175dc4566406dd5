import type { ServerResponse } from 'node:http';
import { bindingOf, bindsTighter, type LimitStatus } from '../core/decision.js';
import type { Decision } from '../limiter/charges/decision.js';
import { windowMsAt } from '../limiter/charges/schedule.js';
import type { CustomHeaders } from './custom-headers.js';
import { rawOf } from './exchange.js';
import { retryAfterSeconds } from './refusal-body.js';
import { discardBodyAfter } from './refused-uploads.js';

export interface HeaderOptions {
  readonly headerPrefix: string | false;
  readonly ietfHeaders: 'draft-10' | false;
}

/** Node's and Express's response, or Fastify's reply. */
export type HttpResponse =
  | { readonly headersSent: boolean; setHeader(name: string, value: string): unknown }
  | { header(name: string, value: string): unknown };

interface HeaderNames {
  readonly limit: string;
  readonly remaining: string;
  readonly reset: string;
}

interface Reported extends LimitStatus {
  /** A limit on concurrency has none. */
  readonly windowMs: number | undefined;
  readonly nowMs: number;
}

/** Writes decisions into response headers. */
export class HeaderWriter {
  /** The names of the three headers, if they are written. */
  readonly names: HeaderNames | undefined;
  private readonly ietf: boolean;
  /** Made when the first response needs it. */
  private reported: WeakMap<object, Map<string, Reported>> | undefined;

  constructor(
    { headerPrefix: prefix, ietfHeaders }: HeaderOptions,
    private readonly custom?: CustomHeaders,
  ) {
    if (prefix) {
      this.names = { limit: `${prefix}-Limit`, remaining: `${prefix}-Remaining`, reset: `${prefix}-Reset` };
    }
    this.ietf = ietfHeaders !== false;
  }

  /** Writes the standard headers, and then those of the `headers` option, which may replace them. */
  write(response: HttpResponse, decision: Decision, req: unknown, amongOthers = false): void {
    if (!this.custom) return this.writeStandard(response, decision, amongOthers);
    const { current, outdated } = this.custom.update(rawOf(response), decision, req);
    for (const [name, value] of outdated) removeIfUnchanged(response, name, value);
    this.writeStandard(response, decision, amongOthers);
    for (const [name, value] of current) setHeader(response, name, value);
  }

  /** `amongOthers` is for a response that has several decisions: it reports the tightest of them all. */
  writeStandard(response: HttpResponse, decision: Decision, amongOthers: boolean): void {
    const raw = rawOf<ServerResponse>(response);
    if (!decision.allowed) discardBodyAfter(raw);

    const collects = amongOthers || this.ietf || this.reported?.has(raw);
    const reported = collects ? this.collect(raw, decision) : undefined;
    const statuses = reported ?? decision.limits;
    const binding = statuses.length > 0 ? bindingOf(statuses) : undefined;
    if (!binding || binding.shadow) return;

    const { names } = this;
    if (names && binding.limit < Infinity) {
      setHeader(response, names.limit, String(binding.limit));
      setHeader(response, names.remaining, String(binding.remaining));
      setHeader(response, names.reset, String(Math.ceil(binding.resetAtMs / 1000)));
    }
    if (this.ietf && reported) writeIetf(response, reported);
    if (!binding.allowed) setHeader(response, 'Retry-After', String(retryAfterSeconds(binding)));
  }

  /** The tightest status so far of each enforced policy on this response. */
  private collect(response: object, { limits, charges, nowMs }: Decision): Reported[] {
    this.reported ??= new WeakMap();
    const byPolicy = this.reported.get(response) ?? new Map<string, Reported>();
    this.reported.set(response, byPolicy);
    limits.forEach((status, index) => {
      const earlier = byPolicy.get(status.policy);
      if (status.shadow || (earlier && bindsTighter(earlier, status))) return;
      const charge = charges[index];
      const windowMs = charge.strategy === 'concurrency' ? undefined : windowMsAt(charge, nowMs);
      byPolicy.set(status.policy, { ...status, windowMs, nowMs });
    });
    return [...byPolicy.values()];
  }
}

/** Revision 10 of draft-ietf-httpapi-ratelimit-headers. */
function writeIetf(response: HttpResponse, reported: readonly Reported[]): void {
  const limits = reported.filter(({ limit }) => limit < Infinity);
  if (limits.length === 0) return;
  const list = (parameters: (limit: Reported) => string): string =>
    limits.map((limit) => `${structuredString(limit.policy)};${parameters(limit)}`).join(', ');
  const policy = list(({ limit, windowMs }) =>
    windowMs === undefined
      ? `q=${limit};qu="concurrent-requests"`
      : `q=${structuredInteger(limit)};w=${Math.ceil(windowMs / 1000)}`,
  );
  const state = list(({ allowed, remaining, resetAtMs, nowMs, windowMs }) =>
    // Nobody knows when a place comes back.
    allowed && windowMs === undefined
      ? `r=${remaining}`
      : `r=${structuredInteger(remaining)};t=${Math.ceil((resetAtMs - nowMs) / 1000)}`,
  );
  setHeader(response, 'RateLimit-Policy', policy);
  setHeader(response, 'RateLimit', state);
}

/** An RFC 9651 integer has at most 15 digits, and a longer one would make a client drop the whole header. */
function structuredInteger(amount: number): number {
  return Math.min(amount, 999_999_999_999_999);
}

/** An RFC 9651 string holds printable ASCII only, so anything else is percent-encoded. */
function structuredString(text: string): string {
  const encode = (run: string): string =>
    Buffer.from(run).toString('hex').toUpperCase().replace(/../g, '%$&');
  return JSON.stringify(text.replace(/[^ -~]+/g, encode));
}

/** Writes to Node's own response, because a Fastify handler that answers on `reply.raw` skips the reply's headers. */
function setHeader(response: HttpResponse, name: string, value: string): void {
  const raw = rawOf<ServerResponse>(response) as HttpResponse;
  if (!('setHeader' in raw)) raw.header(name, value);
  else if (!raw.headersSent) raw.setHeader(name, value);
}

/** Removes a header that an earlier decision wrote, unless the app has since given it a value of its own. */
function removeIfUnchanged(response: HttpResponse, name: string, value: string): void {
  const raw: Partial<ServerResponse> = rawOf<ServerResponse>(response);
  if (!raw.headersSent && raw.getHeader?.(name) === value) raw.removeHeader?.(name);
}
