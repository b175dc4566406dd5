import { HOUSEKEEPING_GRACE_MS } from '../../../core/state.js';
import { FORMAT_VERSION } from '../../state-codec.js';

// A budget is one Redis string: any log entries, then a trailer (see docs/redis.md). A check reads the
// trailer alone, and one write adds an entry and the new trailer. Numbers are packed as doubles, since
// Lua turns them into text with only 14 digits.

/** A log entry for Lua's `struct`: when it lapses, and `spent` before it. */
export const ENTRY = '<dd';
export const ENTRY_BYTES = 16;
/** spent, untilMs, blockedUntilMs, credit and the signature. */
const TRAILER = '<ddddc3';
const TRAILER_BYTES = 35;
/** The same after the index of the first entry kept, the number of entries, and a copy of that entry. */
const LOG_TRAILER = '<I4I4ddddddc3';
const LOG_TRAILER_BYTES = 59;
const SIGNATURE = `'RL\\${FORMAT_VERSION}'`;

/** A TTL runs on the server's clock, and an app's own clock may lag it or stand still. */
const APP_CLOCK_GRACE_MS = 60_000;

/** Why a value cannot be read. A problem above `FORMAT_VERSION` is the version of a newer value. */
export const Problem = { corrupt: -1, wrongType: -2 } as const;

/** Reads a log. An entry that makes no sense sets `problem`, after which nothing is saved. */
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

/** Declares the state of the budget at `key`, or sets `problem`. */
export const LOAD_BUDGET = `
  local hasLog = strategy == 'slidingWindow'
  local value = hasLog and try('GETRANGE', key, '-${LOG_TRAILER_BYTES}', '-1')
  -- To GETRANGE, a missing key and an empty string look the same.
  if not value or value == '' then value = try('GET', key) end

  local spent, untilMs, blockedUntilMs, credit, signature = 0, 0, 0, 0
  local first, length, firstLapsesAtMs, firstSpentBefore = 0, 0, 0, 0
  local addedEntry, newLog = ''
  if value then
    if hasLog and #value == ${LOG_TRAILER_BYTES} then
      first, length, firstLapsesAtMs, firstSpentBefore, spent, untilMs, blockedUntilMs, credit, signature =
        unpack('${LOG_TRAILER}', value)
    elseif not hasLog and #value == ${TRAILER_BYTES} then
      spent, untilMs, blockedUntilMs, credit, signature = unpack('${TRAILER}', value)
    end
    local sum = spent + untilMs + blockedUntilMs + credit + firstLapsesAtMs + firstSpentBefore
    if not (signature == ${SIGNATURE} and sum % 1 == 0 and sum < 2 ^ 53 and spent >= 0 and untilMs >= 0
      and blockedUntilMs >= 0 and credit >= 0 and first <= length and length <= spent)
    then
      if type(value) == 'string' then
        local version = string.byte(string.match(value, 'RL(.)$') or '') or 0
        problem = version > ${FORMAT_VERSION} and version or ${Problem.corrupt}
      elseif string.find(value.err, '^WRONGTYPE') then
        problem = ${Problem.wrongType}
      else
        return value
      end
    end
  end
  local oldSpent, oldUntilMs, oldBlockedUntilMs, oldCredit = spent, untilMs, blockedUntilMs, credit`;

/** Writes the state if it has changed, and then sets `wrote`. */
export const SAVE_BUDGET = `
  if spent ~= oldSpent or untilMs ~= oldUntilMs or blockedUntilMs ~= oldBlockedUntilMs or credit ~= oldCredit then
    wrote = true
    -- The TTL ends on a coarse step after the expiry, so that most writes can leave it as it is.
    local stepMs = 1000 + (windowMs - windowMs % 16) / 16
    local expiresAtMs = max(untilMs, blockedUntilMs)
    local stepFromMs = expiresAtMs - expiresAtMs % stepMs
    local keepsTtl = value and not appMs and max(oldUntilMs, oldBlockedUntilMs) >= stepFromMs

    local bytes, offset
    if hasLog then
      -- Lapsed entries go once they are a quarter of the log, so that moving the rest costs O(1) a charge.
      if not newLog and first * 4 >= length then newLog = readEntries(key, first, length) end
      if newLog then
        first, length = 0, #newLog / ${ENTRY_BYTES}
      else
        offset = format('%d', length * ${ENTRY_BYTES})
      end
      bytes = (newLog or '') .. addedEntry .. pack('${LOG_TRAILER}', first, length + #addedEntry / ${ENTRY_BYTES},
        firstLapsesAtMs, firstSpentBefore, spent, untilMs, blockedUntilMs, credit, ${SIGNATURE})
    else
      bytes, offset = pack('${TRAILER}', spent, untilMs, blockedUntilMs, credit, ${SIGNATURE}), keepsTtl and '0'
    end

    if offset then call('SETRANGE', key, offset, bytes) end
    if not (offset and keepsTtl) then
      local graceMs = appMs and ${APP_CLOCK_GRACE_MS} or ${HOUSEKEEPING_GRACE_MS}
      local ttlMs = format('%d', max(0, stepFromMs + stepMs - nowMs) + graceMs)
      if offset then call('PEXPIRE', key, ttlMs) else call('SET', key, bytes, 'PX', ttlMs) end
    end
  end`;
