/** The twin of `strategies/apply-command.ts`, but for `reset`, which deletes a key without reading it. */
export const APPLY_COMMAND = `
local STRATEGIES = { fixedWindow = fixedWindow, slidingWindow = slidingWindow, tokenBucket = tokenBucket }

local function spentAt(state, rule, nowMs)
  return nowMs < state.untilMs and STRATEGIES[rule.strategy].spentAt(state, rule, nowMs) or 0
end

local function fits(state, charge, spent, nowMs)
  return nowMs >= state.blockedUntilMs and charge.limit > 0 and spent + charge.cost <= charge.limit
end

local function startBlock(state, charge, nowMs)
  if state.blockedUntilMs == 0 or nowMs >= expiresAtMs(state) then state.blockedUntilMs = nowMs + charge.blockMs end
end

local function risesAt(state, rule, spent)
  local counted = min(spent, rule.limit)
  return counted > 0 and STRATEGIES[rule.strategy].fallsTo(state, rule, counted - 1) or 0
end

-- An outcome is four numbers: fits, remaining, risesAtMs, and lapsesAtMs if it fits or else retryAtMs.
local function admission(state, charge, spent, lapsesAtMs)
  return 1, charge.limit - spent, risesAt(state, charge, spent), lapsesAtMs
end

local function refusal(state, charge, spent, nowMs)
  local room = charge.limit - charge.cost
  local hasToWait = charge.limit > 0 and room >= 0 and spent > room
  local retryAtMs = hasToWait and STRATEGIES[charge.strategy].fallsTo(state, charge, room) or 0
  if nowMs < state.blockedUntilMs then return 0, 0, state.blockedUntilMs, max(state.blockedUntilMs, retryAtMs) end
  return 0, max(0, charge.limit - spent), risesAt(state, charge, spent), retryAtMs
end

local function outcome(state, charge, nowMs, live, admitted)
  local spent = spentAt(state, charge, nowMs)
  if not fits(state, charge, spent, nowMs) then
    if live and charge.blockMs > 0 then startBlock(state, charge, nowMs) end
    return refusal(state, charge, spent, nowMs)
  elseif live and admitted and charge.cost > 0 then
    state.blockedUntilMs = 0
    local lapsesAtMs = STRATEGIES[charge.strategy].spend(state, charge, charge.cost, nowMs)
    return admission(state, charge, spent + charge.cost, lapsesAtMs)
  end
  return admission(state, charge, spent, 0)
end

local function check(command, states, nowMs, reply)
  local charges = command.charges
  -- All or nothing. A lone charge is tested once, below.
  local admitted = not command.refusedElsewhere
  if #charges > 1 then
    for i, charge in ipairs(charges) do
      admitted = admitted and (charge.shadow or fits(states[i], charge, spentAt(states[i], charge, nowMs), nowMs))
    end
  end
  for i = 1, #charges do
    local last = #reply
    reply[last + 1], reply[last + 2], reply[last + 3], reply[last + 4] =
      outcome(states[i], charges[i], nowMs, command.kind == 'consume', admitted)
  end
end

-- Changes the states in place, and appends any outcomes to the reply.
local function applyCommand(command, states, nowMs, reply)
  if command.kind == 'consume' or command.kind == 'peek' then return check(command, states, nowMs, reply) end
  for i, charge in ipairs(command.charges) do
    local state = states[i]
    if command.kind == 'block' then
      state.blockedUntilMs = max(state.blockedUntilMs, nowMs + charge.blockMs)
    elseif nowMs < charge.lapsesAtMs then
      STRATEGIES[charge.strategy].refund(state, charge.cost, charge.lapsesAtMs)
    end
  end
end
`;
