/** The twin of `strategies/token-bucket.ts`. Lua's numbers are doubles too, so the same steps are exact. */
export const TOKEN_BUCKET = `
local SPLIT = 2 ^ 15

-- The quotient and remainder of (ms * units + extra) / divisor, by long division in two digits.
local function divide(ms, units, extra, divisor)
  local highUnits = floor(units / SPLIT)
  local high = floor(ms * highUnits / divisor)
  local carried = (ms * highUnits - high * divisor) * SPLIT + ms * (units - highUnits * SPLIT) + extra
  local low = floor(carried / divisor)
  return high * SPLIT + low, carried - low * divisor
end

-- Whole tokens that came back since the last charge, and the parts of the next one.
local function refill(state, rule, nowMs)
  local elapsedMs = max(0, nowMs - (state.untilMs - rule.windowMs))
  return divide(elapsedMs, rule.limit, state.credit, rule.windowMs)
end

local tokenBucket = {}

function tokenBucket.spentAt(state, rule, nowMs)
  return max(0, state.spent - refill(state, rule, nowMs))
end

function tokenBucket.fallsTo(state, rule, units)
  local tokens = state.spent - units
  if tokens > rule.limit then return state.untilMs end
  return state.untilMs - rule.windowMs + divide(rule.windowMs, tokens, rule.limit - 1 - state.credit, rule.limit)
end

function tokenBucket.spend(state, rule, cost, nowMs)
  local whole, rest = refill(state, rule, min(nowMs, state.untilMs))
  local full = nowMs >= state.untilMs or whole >= state.spent
  state.spent = (full and 0 or state.spent - whole) + cost
  state.credit = full and 0 or rest
  state.untilMs = max(nowMs + rule.windowMs, state.untilMs)
  return tokenBucket.fallsTo(state, rule, 0)
end

function tokenBucket.refund(state, cost)
  state.spent = max(0, state.spent - cost)
end
`;
