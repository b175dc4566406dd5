/** The twin of `strategies/fixed-window.ts`. */
export const FIXED_WINDOW = `
local fixedWindow = {}

function fixedWindow.spentAt(state)
  return state.spent
end

function fixedWindow.fallsTo(state)
  return state.untilMs
end

function fixedWindow.spend(state, rule, cost, nowMs)
  if nowMs >= state.untilMs then
    state.spent = 0
    state.untilMs = (floor(nowMs / rule.windowMs) + 1) * rule.windowMs
  end
  state.spent = state.spent + cost
  return state.untilMs
end

function fixedWindow.refund(state, cost, lapsesAtMs)
  if state.untilMs == lapsesAtMs then state.spent = max(0, state.spent - cost) end
end
`;
