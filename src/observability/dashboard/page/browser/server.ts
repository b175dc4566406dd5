const TIMEOUT_SECONDS = 15;
const FIELD_LABELS: Partial<Record<string, string>> = {
  maxRequests: 'The new maximum',
  seconds: 'The number of seconds',
};
const BASE_URL = location.origin + location.pathname.replace(/\/+$/, '');

/** The client that a call is about: an address, a key or a fingerprint, as the operator gave it. */
export interface Subject {
  readonly client: string;
  readonly asKey?: boolean;
  /** True if `client` was clicked in one of the page's lists, and not typed. */
  readonly listed?: boolean;
}

/** The error of a failed call to the app. Its message is written for the operator to read. */
export class CallError extends Error {
  constructor(
    message: string,
    /** The HTTP status of the answer, or undefined if nothing answered. */
    readonly status?: number,
    readonly isStoreDown = false,
  ) {
    super(message);
  }

  get isSignedOut(): boolean {
    return this.status === 401 || this.status === 403;
  }
}

/** Calls one of the dashboard's routes: a POST if there is a body. It rejects only with a `CallError`. */
export async function call<Answer>(path: string, body?: object): Promise<Answer> {
  const post = {
    method: 'POST',
    headers: { 'Content-Type': 'application/json' },
    body: JSON.stringify(body),
  };
  const signal = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  const unanswered = (): never => {
    throw new CallError(
      signal.aborted ? `The app did not answer in ${TIMEOUT_SECONDS} seconds.` : 'The app cannot be reached.',
    );
  };
  const request = { ...(body && post), signal, redirect: 'manual' } as const;
  const response = await fetch(`${BASE_URL}/${path}`, request).catch(unanswered);
  if (response.type === 'opaqueredirect') throw new CallError('The app asks you to sign in.', 401);

  const answer = parse(await response.text().catch(unanswered));
  if (response.ok && answer) return answer as Answer;
  const { status } = response;
  if (typeof answer?.message === 'string')
    throw new CallError(withFieldLabels(answer.message), status, answer.isStoreDown === true);
  throw new CallError(`The app, or a proxy before it, answered ${status} with no message.`, status);
}

/** Rewrites the app's "Invalid <field>" message to use the field's label on the page instead of its JSON name. */
function withFieldLabels(message: string): string {
  return message.replace(
    /^Invalid (\w+): (.*) in the dashboard\./,
    (_, field: string, value: string) => `${FIELD_LABELS[field] ?? `The ${field}`} cannot be ${value}.`,
  );
}

function parse(text: string): { message?: unknown; isStoreDown?: unknown } | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
