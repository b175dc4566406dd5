import { ENTRY, ENTRY_BYTES } from './budget-value.js';
import type { LuaStrategy } from './strategy.js';

const LAPSES_AT = 1;
const SPENT_BEFORE = 2;

/**
 * The index of the first entry from `low` on whose `field` is at least `value`, or `length`. That is
 * usually close by, so the search widens before it halves, and a long log costs no more than a short one.
 */
export const SEEK = `
  local function seek(key, low, length, field, value)
    local high, step = low, 1
    while high < length and select(field, entryAt(key, high)) < value do
      low, high, step = high + 1, high + step, step * 2
    end
    high = math.min(high, length)
    while low < high do
      local middle = math.floor((low + high) / 2)
      if select(field, entryAt(key, middle)) < value then low = middle + 1 else high = middle end
    end
    return low
  end`;

/** The twin of `strategies/sliding-window.ts`. `oldest` is the first entry that still counts. */
export const slidingWindow: LuaStrategy = {
  spentAt: `
    local lapsedMs = max(nowMs, untilMs - windowMs)
    if first < length and firstLapsesAtMs > lapsedMs then
      oldest, oldestLapsesAtMs, oldestSpentBefore = first, firstLapsesAtMs, firstSpentBefore
    elseif first < length then
      oldest = seek(key, first + 1, length, ${LAPSES_AT}, lapsedMs + 1)
      if oldest < length then oldestLapsesAtMs, oldestSpentBefore = entryAt(key, oldest) end
    end
    counted = oldest < length and spent - oldestSpentBefore or 0`,

  fallsTo: `
    -- Every entry holds a unit, so one more takes no search.
    if units == counted - 1 then
      atMs = oldestLapsesAtMs
    else
      atMs = entryAt(key, seek(key, oldest + 1, length, ${SPENT_BEFORE}, spent - units) - 1)
    end`,

  spend: `
    atMs = max(nowMs + windowMs, untilMs)
    if oldest == length then oldestLapsesAtMs, oldestSpentBefore = atMs, spent end
    -- No entry lapses after untilMs, which mostly saves reading the newest.
    if atMs > untilMs or oldest == length or entryAt(key, length - 1) ~= atMs then
      addedEntry = pack('${ENTRY}', atMs, spent)
    end
    first, firstLapsesAtMs, firstSpentBefore = oldest, oldestLapsesAtMs, oldestSpentBefore
    spent = spent + cost
    untilMs = atMs`,

  refund: `
    local entry = seek(key, first, length, ${LAPSES_AT}, lapsesAtMs)
    if entry < length and entryAt(key, entry) == lapsesAtMs then
      local held = (entry + 1 < length and select(${SPENT_BEFORE}, entryAt(key, entry + 1)) or spent)
        - select(${SPENT_BEFORE}, entryAt(key, entry))
      local returned = math.min(cost, held)
      local pieces = { readEntries(key, first, returned == held and entry or entry + 1) }
      local later = readEntries(key, entry + 1, length)
      for offset = 1, #later - ${ENTRY_BYTES - 1}, ${ENTRY_BYTES} do
        local laterMs, spentBefore = unpack('${ENTRY}', later, offset)
        pieces[#pieces + 1] = pack('${ENTRY}', laterMs, spentBefore - returned)
      end
      newLog = table.concat(pieces)
      if newLog ~= '' then firstLapsesAtMs, firstSpentBefore = unpack('${ENTRY}', newLog) end
      spent = spent - returned
    end`,
};
