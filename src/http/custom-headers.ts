import { validateHeaderName, validateHeaderValue } from 'node:http';
import type { RateLimitDecision } from '../core/decision.js';
import { describeError } from '../core/errors.js';
import { Decision } from '../limiter/charges/decision.js';
import { decisionsOf } from '../limiter/requests/request-admissions.js';

/** The module's `headers` option. */
export type HeadersFunction = (decision: RateLimitDecision, req: unknown) => unknown;

/** Headers as pairs of name and value. */
export type HeaderList = readonly (readonly [name: string, value: string])[];

interface History {
  /** Every decision so far for this response, including refusals and the earlier stages that those refunded. */
  readonly decisions: Set<Decision>;
  headers: HeaderList;
}

/** Calls the app's `headers` function, and keeps only what can safely be written. */
export class CustomHeaders {
  private readonly byResponse = new WeakMap<object, History>();

  constructor(
    private readonly compute: HeadersFunction,
    private readonly logFault: (message: string) => void,
  ) {}

  /**
   * Computes the headers for a response after one more `decision`. Also returns the previous ones, for the caller to
   * remove.
   */
  update(response: object, decision: Decision, req: unknown): { current: HeaderList; outdated: HeaderList } {
    const history = this.byResponse.get(response) ?? { decisions: new Set(), headers: [] };
    this.byResponse.set(response, history);
    for (const each of [...decisionsOf(req), decision]) history.decisions.add(each);
    const outdated = history.headers;
    history.headers = this.headersFor(Decision.combine([...history.decisions]), req);
    return { current: history.headers, outdated };
  }

  private headersFor(decision: Decision, req: unknown): HeaderList {
    try {
      const result = this.compute(decision, req) ?? {};
      if (result instanceof Promise) result.catch(() => undefined);
      else if (typeof result === 'object' && !(Symbol.iterator in result))
        return Object.entries(result).flatMap(([name, value]) => this.checked(name, value));
      this.logFault(
        'The headers option must return a plain object of names and values, and cannot be async.',
      );
    } catch (error) {
      this.logFault(`The headers option threw, so its headers are left out: ${describeError(error)}`);
    }
    return [];
  }

  /** Returns the header as a list of one, or logs why it is left out. The value may be a secret, and is not logged. */
  private checked(name: string, value: unknown): HeaderList {
    if (value === undefined || value === null) return [];
    try {
      validateHeaderName(name);
      if (!['string', 'number', 'bigint'].includes(typeof value) || Number.isNaN(value))
        throw new TypeError('its value is not a string or a number');
      validateHeaderValue(name, String(value));
      return [[name, String(value)]];
    } catch (error) {
      this.logFault(
        `The header ${JSON.stringify(name)} from the headers option is left out: ${describeError(error)}`,
      );
      return [];
    }
  }
}
