export const STRATEGIES = ['fixedWindow', 'slidingWindow', 'tokenBucket'] as const;

/** Long enough that no test sees a window end or a token come back. */
export const YEAR_MS = 366 * 86_400_000;

/** A store command on charges that are, unless told otherwise, 1 of 10 a year. */
export function command(kind: any, charges: object | object[], nowMs?: number): any {
  const defaults = { client: 'client', strategy: 'slidingWindow', limit: 10, windowMs: YEAR_MS, cost: 1 };
  return {
    kind,
    charges: [charges]
      .flat()
      .map((charge) => ({ ...defaults, blockMs: 0, shadow: false, lapsesAtMs: 0, ...charge })),
    nowMs,
    abandoned: false,
  };
}

export const context = (timeoutMs: number) => ({ clock: undefined, timeoutMs, warn() {} });
