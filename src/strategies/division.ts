const SPLIT = 2 ** 15;

/**
 * `(ms * units + extra) / divisor`, rounded down exactly. The product can reach 2^65 (366 days times 10^9),
 * beyond what a double holds. It then takes long division in two digits, each step of which stays below 2^52.
 */
export function quotient(ms: number, units: number, extra: number, divisor: number): number {
  if (ms * units < 2 ** 52) return Math.floor((ms * units + extra) / divisor);
  const high = Math.floor((ms * Math.floor(units / SPLIT)) / divisor);
  return high * SPLIT + Math.floor(lowDividend(ms, units, extra, divisor) / divisor);
}

/** Returns `(ms * units + extra) % divisor` exactly, even when the product is too large for a double. */
export function remainder(ms: number, units: number, extra: number, divisor: number): number {
  return modulo(ms * units < 2 ** 52 ? ms * units + extra : lowDividend(ms, units, extra, divisor), divisor);
}

/**
 * Returns the dividend for the second step of the long division, in which `units` is split into two digits of
 * base `SPLIT`. It is the remainder from the high digit, plus the low digit's product and `extra`.
 */
function lowDividend(ms: number, units: number, extra: number, divisor: number): number {
  return modulo(ms * Math.floor(units / SPLIT), divisor) * SPLIT + ms * modulo(units, SPLIT) + extra;
}

/** Computes `dividend % divisor` by division, because `%` is several times slower on numbers above 2^31. */
export function modulo(dividend: number, divisor: number): number {
  return dividend - Math.floor(dividend / divisor) * divisor;
}
