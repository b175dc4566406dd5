import { MAX_DEBT_MS } from '../../../strategies/token-bucket.js';
import type { LuaStrategy } from './strategy.js';

/**
 * Lua functions for exact token arithmetic. `divide` returns the quotient and remainder of `(ms * units + extra) /
 * divisor` by long division, because the product can be too large for a double.
 */
export const DIVIDE = `
  local function divide(ms, units, extra, divisor)
    local SPLIT = 2 ^ 15
    local lowUnits = units % SPLIT
    local highProduct = ms * ((units - lowUnits) / SPLIT)
    local highRest = highProduct % divisor
    local carried = highRest * SPLIT + ms * lowUnits + extra
    local rest = carried % divisor
    return (highProduct - highRest) / divisor * SPLIT + (carried - rest) / divisor, rest
  end

  local function tokensIn(ms, parts, limit, windowMs)
    if ms <= 0 then return 0, parts end
    local restMs = ms % windowMs
    local whole, rest = divide(restMs, limit, parts, windowMs)
    return whole + (ms - restMs) / windowMs * limit, rest
  end`;

/**
 * Lua for the fraction of a token, in parts of which `windowMs` make one. The rest of `credit` is the whole windows by
 * which a debt has extended `untilMs`.
 */
const PARTS = `(credit % windowMs)`;
const LAST_CHARGE_MS = `(untilMs - windowMs - (credit - ${PARTS}))`;

/** Lua for the whole tokens refilled since the last charge, and the parts of the next one. */
const REFILL = `tokensIn(nowMs - ${LAST_CHARGE_MS}, ${PARTS}, limit, windowMs)`;

const tokensBegunIn = (ms: string): string => `(tokensIn(${ms}, windowMs - 1, limit, windowMs))`;

const windowsOwed = (tokens: string): string =>
  `(${tokens} > limit and limit > 0 and floor((${tokens} - 1) / limit) or 0)`;

const fallsTo = (units: string): string => `
  atMs = untilMs
  if limit > 0 then
    local tokens = spent - ${units}
    local windows = ${windowsOwed('tokens')}
    local restMs = divide(windowMs, tokens - windows * limit, limit - 1 - ${PARTS}, limit)
    atMs = min(atMs, ${LAST_CHARGE_MS} + windows * windowMs + restMs)
  end`;

/** The Lua version of `strategies/token-bucket.ts`. */
export const tokenBucket: LuaStrategy = {
  spentAt: `used = max(0, spent - ${REFILL})`,

  fallsTo: fallsTo('units'),

  spend: `
    local chargedMs = max(nowMs, ${LAST_CHARGE_MS})
    -- Keep the fraction of a token only if something is used. A full bucket cannot hold any more.
    local parts = used > 0 and select(2, ${REFILL}) or 0
    used = used + (lapsesByMs and min(cost, ${tokensBegunIn('lapsesByMs - nowMs')}) or cost)
    local owedMs = used > limit and min(${windowsOwed('used')}, floor(${MAX_DEBT_MS} / windowMs)) * windowMs or 0
    spent, credit, untilMs = used, parts + owedMs, chargedMs + windowMs + owedMs
    ${fallsTo('0')}`,

  refund: `
    if nowMs < lapsesAtMs then
      spent = max(0, spent - min(cost, ${tokensBegunIn(`min(lapsesAtMs, untilMs) - ${LAST_CHARGE_MS}`)}))
    end`,
};
