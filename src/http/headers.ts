import type { ServerResponse } from 'node:http';
import { bindingOf, bindsTighter, type LimitStatus } from '../core/decision.js';
import { takesPlace } from '../core/strategy.js';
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
  /** The length of the limit's window. Undefined for a concurrency limit. */
  readonly windowMs: number | undefined;
  readonly nowMs: number;
}

/** Writes decisions into response headers. */
export class HeaderWriter {
  /** The names of the `-Limit`, `-Remaining` and `-Reset` headers. Undefined if `headerPrefix` is false. */
  readonly names: HeaderNames | undefined;
  private readonly ietf: boolean;
  /** For each response, the tightest status so far of each policy. `collect` creates the map on first use. */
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

  /**
   * Writes the `X-RateLimit`, IETF and `Retry-After` headers. Pass `amongOthers` if the response may get several
   * decisions, so that the headers report the tightest limit of them all.
   */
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

  /** Adds the decision's limits to those of this response, and returns the tightest status of each enforced policy. */
  private collect(response: object, { limits, charges, nowMs }: Decision): Reported[] {
    this.reported ??= new WeakMap();
    const byPolicy = this.reported.get(response) ?? new Map<string, Reported>();
    this.reported.set(response, byPolicy);
    limits.forEach((status, index) => {
      const earlier = byPolicy.get(status.policy);
      if (status.shadow || (earlier && bindsTighter(earlier, status))) return;
      const charge = charges[index];
      const windowMs = takesPlace(charge) ? undefined : windowMsAt(charge, nowMs);
      byPolicy.set(status.policy, { ...status, windowMs, nowMs });
    });
    return [...byPolicy.values()];
  }
}

/** Writes `RateLimit-Policy` and `RateLimit`, as in revision 10 of draft-ietf-httpapi-ratelimit-headers. */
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
    // Leave out the reset time `t` for a concurrency limit with room, because nobody knows when running work will end.
    allowed && windowMs === undefined
      ? `r=${remaining}`
      : `r=${structuredInteger(remaining)};t=${Math.ceil((resetAtMs - nowMs) / 1000)}`,
  );
  setHeader(response, 'RateLimit-Policy', policy);
  setHeader(response, 'RateLimit', state);
}

/** Caps a number at the 15 digits that RFC 9651 allows. A longer one would make a client drop the whole header. */
function structuredInteger(amount: number): number {
  return Math.min(amount, 999_999_999_999_999);
}

/** Quotes text as an RFC 9651 string. That allows only printable ASCII, so anything else is percent-encoded. */
function structuredString(text: string): string {
  const encode = (run: string): string =>
    Buffer.from(run).toString('hex').toUpperCase().replace(/../g, '%$&');
  return JSON.stringify(text.replace(/[^ -~]+/g, encode));
}

/**
 * Sets a header on Node's own response, unless it has been sent. A header set on Fastify's reply would be lost if the
 * handler answered on `reply.raw`.
 */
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
