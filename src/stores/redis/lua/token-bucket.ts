import type { LuaStrategy } from './strategy.js';

/** The quotient and remainder of `(ms * units + extra) / divisor`. Lua's numbers are doubles too. */
export const DIVIDE = `
  local function divide(ms, units, extra, divisor)
    local SPLIT = 2 ^ 15
    local lowUnits = units % SPLIT
    local highProduct = ms * ((units - lowUnits) / SPLIT)
    local highRest = highProduct % divisor
    local carried = highRest * SPLIT + ms * lowUnits + extra
    local rest = carried % divisor
    return (highProduct - highRest) / divisor * SPLIT + (carried - rest) / divisor, rest
  end`;

/** Whole tokens that came back since the last charge, and the parts of the next one. */
const REFILL = `divide(max(0, nowMs - (untilMs - windowMs)), limit, credit, windowMs)`;

const fallsTo = `
  local tokens = spent - units
  atMs = tokens > limit and untilMs or untilMs - windowMs + divide(windowMs, tokens, limit - 1 - credit, limit)`;

/** The twin of `strategies/token-bucket.ts`. */
export const tokenBucket: LuaStrategy = {
  spentAt: `counted = max(0, spent - ${REFILL})`,

  fallsTo,

  spend: `
    -- A bucket in which nothing counts is full, and has no use for parts of a token.
    local _, rest = 0, 0
    if counted > 0 then _, rest = ${REFILL} end
    spent, credit = counted + cost, rest
    untilMs = max(nowMs + windowMs, untilMs)
    local units = 0
    ${fallsTo}`,

  refund: `
    local unpaidMs = max(0, lapsesAtMs - (untilMs - windowMs))
    local unpaid = divide(math.min(unpaidMs, windowMs), limit, windowMs - 1, windowMs)
    spent = max(0, spent - math.min(cost, unpaid))`,
};
