import { ENTRY, ENTRY_BYTES } from './budget-value.js';
import type { LuaStrategy } from './strategy.js';

const LAPSES_AT = 1;
const SPENT_BEFORE = 2;

/**
 * Lua for `seek`, which returns the index of the first log entry from `low` whose `field` is at least `value`, or else
 * `length`. The answer is usually near `low`, so it doubles its step first and then does a binary search.
 */
export const SEEK = `
  local function seek(key, low, length, field, value)
    local high, step = low, 1
    while high < length and select(field, entryAt(key, high)) < value do
      low, high, step = high + 1, high + step, step * 2
    end
    high = min(high, length)
    while low < high do
      local middle = floor((low + high) / 2)
      if select(field, entryAt(key, middle)) < value then low = middle + 1 else high = middle end
    end
    return low
  end`;

/**
 * Returns Lua that sets `shifted` to the log's entries from index `from`, with `units` subtracted from each running
 * total.
 */
const shift = (from: string, units: string): string => `
  local entries, shifted = readEntries(key, ${from}, length), {}
  for offset = 1, #entries - ${ENTRY_BYTES - 1}, ${ENTRY_BYTES} do
    local entryMs, spentBefore = unpack('${ENTRY}', entries, offset)
    shifted[#shifted + 1] = pack('${ENTRY}', entryMs, spentBefore - (${units}))
  end
  shifted = table.concat(shifted)`;

/** Lua that adds the cost at the end of the log. It lapses at `atMs`, or with the newest entry if that is later. */
const APPEND = `
  atMs = max(atMs, untilMs)
  if oldest == length then oldestLapsesAtMs, oldestSpentBefore = atMs, spent end
  if spent + cost > ${Number.MAX_SAFE_INTEGER} then
    rebasedBy = oldestSpentBefore
    ${shift('oldest', 'rebasedBy')}
    newLog, spent, oldestSpentBefore = shifted, used, 0
  end
  -- Add an entry unless the newest one has the same time. If atMs is after untilMs it cannot, so no read is needed.
  if atMs > untilMs or oldest == length or entryAt(key, length - 1) ~= atMs then
    addedEntry = pack('${ENTRY}', atMs, spent)
  end
  first, firstLapsesAtMs, firstSpentBefore = oldest, oldestLapsesAtMs, oldestSpentBefore
  spent, used, untilMs = spent + cost, used + cost, atMs`;

/** Lua that inserts the cost among the log's older entries, to lapse at `atMs`. */
const INSERT = `
  local entry = seek(key, oldest, length, ${LAPSES_AT}, atMs)
  local nextMs, spentBeforeNext = 0, spent
  if entry < length then nextMs, spentBeforeNext = entryAt(key, entry) end
  ${shift('nextMs == atMs and entry + 1 or entry', '-cost')}
  -- Keep the lapsed entries too, as the TypeScript does. They count again if the clock steps back.
  newLog = readEntries(key, first, entry) .. pack('${ENTRY}', atMs, spentBeforeNext) .. shifted
  firstLapsesAtMs, firstSpentBefore = unpack('${ENTRY}', newLog)
  if entry == oldest then oldestLapsesAtMs = atMs end
  spent, used = spent + cost, used + cost`;

/**
 * The Lua version of `strategies/sliding-window.ts`. `oldest` is the index of the first entry that still counts.
 * Searches read the log in Redis, which does not have `addedEntry` yet, and whose totals are higher by `rebasedBy`.
 */
export const slidingWindow: LuaStrategy = {
  spentAt: `
    local lapsedMs = max(nowMs, untilMs - windowMs - ((resolutionMs or 1) - 1))
    if first < length and firstLapsesAtMs > lapsedMs then
      oldest, oldestLapsesAtMs, oldestSpentBefore = first, firstLapsesAtMs, firstSpentBefore
    elseif first < length then
      oldest = seek(key, first + 1, length, ${LAPSES_AT}, lapsedMs + 1)
      if oldest < length then oldestLapsesAtMs, oldestSpentBefore = entryAt(key, oldest) end
    end
    used = oldest < length and spent - oldestSpentBefore or 0`,

  fallsTo: `
    -- To free one unit, the oldest entry is enough, because every entry holds at least one.
    if units == used - 1 then
      atMs = oldestLapsesAtMs
    elseif keepsItsTime and lapsesOrRetryAtMs > 0 and lapsesOrRetryAtMs < untilMs then
      -- The cost was just inserted, and is not in the stored log yet. Take the earlier of two times: when it and enough
      -- others have lapsed, or when enough others have lapsed without it.
      local function storedFallsTo(kept)
        if used - cost <= kept then return 0 end
        return (entryAt(key, seek(key, oldest + 1, length, ${SPENT_BEFORE}, spent - cost - kept) - 1))
      end
      atMs = max(storedFallsTo(units), lapsesOrRetryAtMs)
      if units >= cost then atMs = min(atMs, storedFallsTo(units - cost)) end
    elseif addedEntry ~= '' and units < cost then
      atMs = untilMs
    else
      atMs = entryAt(key, seek(key, oldest + 1, length, ${SPENT_BEFORE}, spent - units + rebasedBy) - 1)
    end`,

  spend: `
    atMs = nowMs + windowMs
    if lapsesByMs then atMs = min(atMs, lapsesByMs) end
    if resolutionMs then atMs = math.ceil(atMs / resolutionMs) * resolutionMs end
    if keepsItsTime and atMs < untilMs and atMs > untilMs - windowMs - ((resolutionMs or 1) - 1)
      and spent + cost <= ${Number.MAX_SAFE_INTEGER}
    then
      ${INSERT}
    else
      ${APPEND}
    end`,

  refund: `
    local entry = nowMs < lapsesAtMs and seek(key, first, length, ${LAPSES_AT}, lapsesAtMs) or length
    if entry < length and entryAt(key, entry) == lapsesAtMs then
      local held = (entry + 1 < length and select(${SPENT_BEFORE}, entryAt(key, entry + 1)) or spent)
        - select(${SPENT_BEFORE}, entryAt(key, entry))
      local returned = min(cost, held)
      ${shift('entry + 1', 'returned')}
      newLog = readEntries(key, first, returned == held and entry or entry + 1) .. shifted
      if newLog ~= '' then firstLapsesAtMs, firstSpentBefore = unpack('${ENTRY}', newLog) end
      spent = spent - returned
    end`,
};
