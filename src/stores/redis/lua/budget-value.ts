import { HOUSEKEEPING_GRACE_MS } from '../../../core/state.js';
import { FORMAT_VERSION, LATEST_FORMAT_VERSION } from '../../state-codec.js';
import { hasTrait } from './strategy.js';

// A budget is one Redis string: any log entries or leases, then a trailer (see docs/stored-formats.md).
// A check on a log reads the trailer alone, and one write adds an entry and the new trailer. Numbers are packed as
// doubles, since Lua turns them into text with only 14 digits.

/** The Lua `struct` format of a log entry: when it lapses, and the running total of `spent` before it. */
export const ENTRY = '<dd';
export const ENTRY_BYTES = 16;
/** The `struct` format of a lease: its id, its cost, and when it lapses. */
export const LEASE = '<ddd';
export const LEASE_BYTES = 24;
/**
 * The `struct` format of what follows a log: the index of its first live entry, its length, and a copy of that entry.
 */
const LOG_INDEX = '<I4I4dd';
const LOG_INDEX_BYTES = 24;
/** The `struct` format of the strikes, which only format 2 has: their number, and when they are forgotten. */
const STRIKES = '<dd';
const STRIKES_BYTES = 16;
/** The `struct` format of the end of every value: spent, untilMs, blockedUntilMs, credit and the signature. */
const STATE = '<ddddc3';
const STATE_BYTES = 35;
const FORMAT_1 = `'RL\\${FORMAT_VERSION}'`;
const FORMAT_2 = `'RL\\${LATEST_FORMAT_VERSION}'`;

/** Added to a TTL when the app has its own `clock`, which may lag behind the server's or stand still. */
export const APP_CLOCK_GRACE_MS = 60_000;

/** The codes for why a stored value cannot be read. A code above 0 is instead the value's newer format version. */
export const Problem = { corrupt: -1, wrongType: -2 } as const;

/** Lua functions that read a sliding log's entries. An invalid entry sets `problem`, after which nothing is saved. */
export const READ_LOG = `
  local function readEntries(key, from, to)
    if from >= to then return '' end
    return redis.call('GETRANGE', key, format('%d', from * ${ENTRY_BYTES}), format('%d', to * ${ENTRY_BYTES} - 1))
  end

  local function entryAt(key, index)
    local bytes = readEntries(key, index, index + 1)
    if #bytes == ${ENTRY_BYTES} then
      local lapsesAtMs, spentBefore = struct.unpack('${ENTRY}', bytes)
      if lapsesAtMs > 0 and spentBefore >= 0 and (lapsesAtMs + spentBefore) % 1 == 0 and lapsesAtMs < 2 ^ 53 then
        return lapsesAtMs, spentBefore
      end
    end
    problem = ${Problem.corrupt}
    return 0, 0
  end`;

/** Lua that reads the budget at `key` into local variables, or sets `problem` if it is unreadable. */
export const LOAD_BUDGET = `
  local hasLog, hasLeases = ${hasTrait('keepsLog')}, ${hasTrait('holdsPlaces')}
  local value = hasLog and try('GETRANGE', key, '-${LOG_INDEX_BYTES + STRIKES_BYTES + STATE_BYTES}', '-1')
  -- Use GET if GETRANGE found nothing, because only GET tells a missing key from an empty string.
  if not value or value == '' then value = try('GET', key) end

  local spent, untilMs, blockedUntilMs, credit, strikes, strikesUntilMs, signature = 0, 0, 0, 0, 0, 0
  local first, length, firstLapsesAtMs, firstSpentBefore = 0, 0, 0, 0
  local leases, addedEntry, newLog = '', ''
  if value then
    -- Parse the value from its end. unread is the number of bytes before the part that has been parsed.
    local unread = #value - ${STATE_BYTES}
    if unread >= 0 then
      spent, untilMs, blockedUntilMs, credit, signature = unpack('${STATE}', value, unread + 1)
    end
    local isKnown = signature == ${FORMAT_1}
    if signature == ${FORMAT_2} and unread >= ${STRIKES_BYTES} then
      unread = unread - ${STRIKES_BYTES}
      strikes, strikesUntilMs = unpack('${STRIKES}', value, unread + 1)
      isKnown = strikes >= 0 and strikesUntilMs >= 0
    end
    if hasLog and unread >= ${LOG_INDEX_BYTES} then
      first, length, firstLapsesAtMs, firstSpentBefore = unpack('${LOG_INDEX}', value, unread - ${LOG_INDEX_BYTES - 1})
    elseif hasLeases and isKnown and unread % ${LEASE_BYTES} == 0 then
      leases = string.sub(value, 1, unread)
    elseif hasLog or unread ~= 0 then
      isKnown = false
    end
    local sum = untilMs + blockedUntilMs + credit + firstLapsesAtMs + strikes + strikesUntilMs
    if not (isKnown and sum % 1 == 0 and sum < 2 ^ 53 and untilMs >= 0 and blockedUntilMs >= 0 and credit >= 0
      and spent % 1 == 0 and spent < 2 ^ 53 and firstSpentBefore % 1 == 0 and first <= length and length <= spent)
    then
      if type(value) == 'string' then
        local version = string.byte(string.match(value, 'RL(.)$') or '') or 0
        problem = version > ${LATEST_FORMAT_VERSION} and version or ${Problem.corrupt}
      elseif string.find(value.err, '^WRONGTYPE') then
        problem = ${Problem.wrongType}
      else
        return value
      end
    end
  end
  local oldSpent, oldUntilMs, oldBlockedUntilMs, oldCredit = spent, untilMs, blockedUntilMs, credit
  local oldLeases, oldStrikesUntilMs = leases, strikesUntilMs`;

/** Lua that writes the budget if it has changed, in the oldest format that can hold it, and then sets `wrote`. */
export const SAVE_BUDGET = `
  if hasLeases and value and untilMs + blockedUntilMs + strikes == 0 then
    -- Delete a concurrency budget that has no lease, block or strike left.
    wrote = true
    call('DEL', key)
  elseif spent ~= oldSpent or untilMs ~= oldUntilMs or blockedUntilMs ~= oldBlockedUntilMs or credit ~= oldCredit
    or newLog or leases ~= oldLeases or strikesUntilMs ~= oldStrikesUntilMs
  then
    wrote = true
    -- Round the TTL's end up to a coarse step, so that most writes do not have to change it.
    local stepMs = 1000 + (windowMs - windowMs % 16) / 16
    local expiresAtMs = max(untilMs, blockedUntilMs, credit, strikesUntilMs)
    local stepFromMs = expiresAtMs - expiresAtMs % stepMs
    local keepsTtl = value and not appMs
      and max(oldUntilMs, oldBlockedUntilMs, oldCredit, oldStrikesUntilMs) >= stepFromMs

    local isFormat2 = hasLeases or strikes > 0
    local bytes = pack('${STATE}', spent, untilMs, blockedUntilMs, credit, isFormat2 and ${FORMAT_2} or ${FORMAT_1})
    if isFormat2 then bytes = leases .. pack('${STRIKES}', strikes, strikesUntilMs) .. bytes end
    -- offset is where to overwrite the old value, or false to replace it. SETRANGE cannot shorten a value.
    local offset = keepsTtl and #bytes >= #value and '0'
    if hasLog then
      -- Remove lapsed entries only once they are a quarter of the log, so that the average cost of a charge stays O(1).
      if not newLog and first * 4 >= length then newLog = readEntries(key, first, length) end
      if newLog then first, length = 0, #newLog / ${ENTRY_BYTES} end
      offset = not newLog and format('%d', length * ${ENTRY_BYTES})
      bytes = (newLog or '') .. addedEntry
        .. pack('${LOG_INDEX}', first, length + #addedEntry / ${ENTRY_BYTES}, firstLapsesAtMs, firstSpentBefore) .. bytes
    end

    if offset then call('SETRANGE', key, offset, bytes) end
    if not (offset and keepsTtl) then
      local graceMs = appMs and ${APP_CLOCK_GRACE_MS} or ${HOUSEKEEPING_GRACE_MS}
      local ttlMs = format('%d', max(0, stepFromMs + stepMs - nowMs) + graceMs)
      if offset then call('PEXPIRE', key, ttlMs) else call('SET', key, bytes, 'PX', ttlMs) end
    end
  end`;
