import { FORMAT_VERSION } from '../../state-codec.js';

/** What became of a command. Any status above `FORMAT_VERSION` is the version of a newer value. */
export const Status = { applied: 0, corrupt: -1, wrongType: -2 } as const;

/** A value up to this size is read and written whole. */
const SHORT_BYTES = 600;

/**
 * Loads and saves a budget: one Redis string of a header and fixed-size log entries (see docs/redis.md).
 * A long log is read and written in slices, so a check costs the same however long it is. Numbers are
 * packed as doubles, since Lua turns them into text with only 14 digits.
 */
export const BUDGET_VALUE = `
local MAGIC, VERSION = 'RL', ${FORMAT_VERSION}
local HEADER, HEADER_BYTES = '>c2BddddI4I4', 43
local ENTRY, ENTRY_BYTES = '>dd', 16
local SHORT_BYTES, SLICE = ${SHORT_BYTES}, 8

-- Fails the command. Nothing is saved until a command is through, so it leaves no trace.
local unreadableStatus
local function unreadable(status)
  unreadableStatus = status
  error('unreadable budget')
end

local function expiresAtMs(state)
  return max(state.untilMs, state.blockedUntilMs)
end

local function offsetOf(index)
  return HEADER_BYTES + index * ENTRY_BYTES
end

local function readEntries(state, from, to)
  return call('GETRANGE', state.key, format('%d', offsetOf(from)), format('%d', offsetOf(to) - 1))
end

-- Entries from state.tailFrom on are held in state.tail, which is saved with the header. The others
-- are in Redis, and state.slice holds those read last.
local function entryAt(state, index)
  if index < state.first then unreadable(${Status.corrupt}) end
  local bytes, from = state.tail, state.tailFrom
  if index < from then
    from = state.sliceFrom
    if not from or index < from or index >= from + SLICE then
      from = index
      state.slice, state.sliceFrom = readEntries(state, from, from + SLICE), from
    end
    bytes = state.slice
  end
  local lapsesAtMs, spentBefore = unpack(ENTRY, bytes, (index - from) * ENTRY_BYTES + 1)
  if not (lapsesAtMs > 0 and lapsesAtMs <= state.untilMs and spentBefore >= 0 and spentBefore < state.spent) then
    unreadable(${Status.corrupt})
  end
  return lapsesAtMs, spentBefore
end

-- Makes the log end with these packed entries, from this index on.
local function replaceEntries(state, from, entries)
  if from == state.length then
    state.tail = state.tail .. entries
  elseif from > state.tailFrom then
    state.tail = sub(state.tail, 1, (from - state.tailFrom) * ENTRY_BYTES) .. entries
  else
    state.tail, state.tailFrom = entries, from
  end
  state.length = from + #entries / ENTRY_BYTES
end

local EMPTY = pack(HEADER, MAGIC, VERSION, 0, 0, 0, 0, 0, 0)

local function whyUnreadable(value)
  local version = sub(value, 1, 2) == MAGIC and string.byte(value, 3) or 0
  return version > VERSION and version or ${Status.corrupt}
end

local function read(key, hasLog)
  local value
  if hasLog then value = redis.pcall('GETRANGE', key, '0', '${SHORT_BYTES}') end
  -- To GETRANGE, a missing key and an empty string look the same.
  if not value or value == '' then value = redis.pcall('GET', key) or EMPTY end
  if type(value) == 'table' then
    if sub(value.err, 1, 9) == 'WRONGTYPE' then unreadable(${Status.wrongType}) end
    error(value)
  end
  return value
end

local function loadState(key, hasLog)
  local value = read(key, hasLog)
  if #value < HEADER_BYTES then unreadable(whyUnreadable(value)) end
  local magic, version, spent, untilMs, blockedUntilMs, credit, first, length = unpack(HEADER, value)
  local isShort = #value <= SHORT_BYTES
  if magic ~= MAGIC or version ~= VERSION
    or not (spent >= 0 and untilMs >= 0 and blockedUntilMs >= 0 and credit >= 0)
    or spent % 1 + untilMs % 1 + blockedUntilMs % 1 + credit % 1 ~= 0
    or spent + untilMs + blockedUntilMs + credit >= 2 ^ 53
    or first > length
    or HEADER_BYTES + length * ENTRY_BYTES > (isShort and #value or call('STRLEN', key))
  then
    unreadable(whyUnreadable(value))
  end
  local state = { key = key, value = value, spent = spent, untilMs = untilMs, blockedUntilMs = blockedUntilMs, credit = credit }
  if hasLog then
    state.first, state.length, state.tailFrom = first, length, isShort and 0 or length
    state.tail = isShort and sub(value, HEADER_BYTES + 1, offsetOf(length)) or ''
  end
  return state
end

local function headerOf(state, first, length)
  return pack(HEADER, MAGIC, VERSION, state.spent, state.untilMs, state.blockedUntilMs, state.credit, first, length)
end

-- Writes a state that has changed, and says whether it had. The log never changes without the header.
local function saveState(state, nowMs, graceMs)
  local first, length, tailFrom = state.first or 0, state.length or 0, state.tailFrom or 0
  local header = headerOf(state, first, length)
  if header == sub(state.value, 1, HEADER_BYTES) then return false end

  local key, ttlMs = state.key, format('%d', max(0, expiresAtMs(state) - nowMs) + graceMs)
  if first == 0 and tailFrom == 0 then
    call('SET', key, header .. (state.tail or ''), 'PX', ttlMs)
  elseif first >= tailFrom or first * 4 >= length then
    -- Lapsed entries go once they are a quarter of the log, so that moving the rest costs O(1) a charge.
    local entries = first < tailFrom and readEntries(state, first, tailFrom) .. state.tail
      or sub(state.tail, (first - tailFrom) * ENTRY_BYTES + 1)
    call('SET', key, headerOf(state, 0, length - first) .. entries, 'PX', ttlMs)
  else
    call('SETRANGE', key, '0', header)
    call('SETRANGE', key, format('%d', offsetOf(tailFrom)), state.tail)
    call('PEXPIRE', key, ttlMs)
  end
  return true
end
`;
