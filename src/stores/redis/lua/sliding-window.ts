/** The twin of `strategies/sliding-window.ts`. The log is entries `first` to `length - 1` of the value. */
export const SLIDING_WINDOW = `
local LAPSES_AT, SPENT_BEFORE = 1, 2

local function isBelow(state, index, field, value)
  local lapsesAtMs, spentBefore = entryAt(state, index)
  return (field == LAPSES_AT and lapsesAtMs or spentBefore) < value
end

-- The index of the first entry whose field is at least value, or the log's length. The answer is
-- usually near the oldest entry, so the search widens from there before it halves.
local function seek(state, field, value)
  local low, high, step = state.first, state.first, 1
  while high < state.length and isBelow(state, high, field, value) do
    low, high, step = high + 1, high + step, step * 2
  end
  if high > state.length then high = state.length end
  while low < high do
    local middle = floor((low + high) / 2)
    if isBelow(state, middle, field, value) then low = middle + 1 else high = middle end
  end
  return low
end

local slidingWindow = {}

function slidingWindow.spentAt(state, rule, nowMs)
  local oldest = seek(state, LAPSES_AT, max(nowMs, state.untilMs - rule.windowMs) + 1)
  if oldest == state.length then return 0 end
  local _, spentBefore = entryAt(state, oldest)
  return state.spent - spentBefore
end

function slidingWindow.fallsTo(state, _, units)
  local firstKept = seek(state, SPENT_BEFORE, state.spent - units)
  return (entryAt(state, firstKept - 1))
end

function slidingWindow.spend(state, rule, cost, nowMs)
  local lapsesAtMs = max(nowMs + rule.windowMs, state.untilMs)
  state.first = nowMs < state.untilMs and seek(state, LAPSES_AT, nowMs + 1) or state.length
  -- No entry lapses after untilMs, which mostly saves reading the newest.
  if lapsesAtMs > state.untilMs or state.first == state.length or entryAt(state, state.length - 1) ~= lapsesAtMs then
    replaceEntries(state, state.length, pack(ENTRY, lapsesAtMs, state.spent))
  end
  state.spent = state.spent + cost
  state.untilMs = lapsesAtMs
  return lapsesAtMs
end

function slidingWindow.refund(state, cost, lapsesAtMs)
  local entry = seek(state, LAPSES_AT, lapsesAtMs)
  if entry == state.length or entryAt(state, entry) ~= lapsesAtMs then return end
  local _, spentBefore = entryAt(state, entry)
  local held = (entry + 1 < state.length and select(SPENT_BEFORE, entryAt(state, entry + 1)) or state.spent) - spentBefore
  local returned = min(cost, held)
  local entries = {}
  for later = entry + 1, state.length - 1 do
    local laterMs, laterSpent = entryAt(state, later)
    entries[#entries + 1] = pack(ENTRY, laterMs, laterSpent - returned)
  end
  replaceEntries(state, returned == held and entry or entry + 1, table.concat(entries))
  state.spent = state.spent - returned
end
`;
