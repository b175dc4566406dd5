import { hash } from 'node:crypto';
import { HOUSEKEEPING_GRACE_MS } from '../../../core/state.js';
import { APPLY_CHARGE } from './apply-command.js';
import { LOAD_BUDGET, READ_LOG, SAVE_BUDGET } from './budget-value.js';
import { SEEK } from './sliding-window.js';
import { DIVIDE } from './token-bucket.js';

/** One command on the keys after `keysBefore`. Until the budgets are saved, all it changes is variables. */
const RUN_COMMAND = `
  local admitted = not refusedElsewhere
  problem = false
  -- All or nothing: several charges first get a dry run, which shows that all can be read and fit.
  for dryRuns = (count > 1 and kind ~= 'peek') and 1 or 0, 0, -1 do
    for i = 1, count do
      local key, termsAt = KEYS[keysBefore + i], runAt + 5 + (i - 1) * 7
      local strategy, limit, windowMs, cost, blockMs, shadow, lapsesAtMs = fields(batch, termsAt, termsAt + 6)
      local fits, remaining, risesAtMs, lapsesOrRetryAtMs = true, 0, 0, 0
      if kind == 'reset' then
        wrote = call('DEL', key) > 0 or wrote
      elseif not problem then
        ${LOAD_BUDGET}
        if not problem then ${APPLY_CHARGE} end
        if not problem and dryRuns == 0 then ${SAVE_BUDGET} end
      end
      admitted = admitted and (fits or shadow)
      local replyAt = (keysBefore + i - 2) * 4 + 2
      reply[replyAt] = problem or fits and 1 or 0
      reply[replyAt + 1] = remaining
      reply[replyAt + 2] = risesAtMs
      reply[replyAt + 3] = lapsesOrRetryAtMs
    end
  end`;

/** The one script that the store runs. `protocol.ts` describes what it is given and what it returns. */
export const SCRIPT = `
  local call, try, floor, max = redis.call, redis.pcall, math.floor, math.max
  local fields, pack, unpack, format = unpack, struct.pack, struct.unpack, string.format
  local batch, receiptKey = cjson.decode(ARGV[1]), KEYS[1]
  local serial, deadlineMs = batch[1], batch[2]
  local time = call('TIME')
  local serverMs = time[1] * 1000 + floor(time[2] / 1000)

  -- A client that lost its connection sends its calls again. They get their first reply.
  local receipt = call('GET', receiptKey)
  local lastSerial = receipt and unpack('<d', receipt) or 0
  if serial == lastSerial then return cmsgpack.unpack(string.sub(receipt, 9)) end
  if serial < lastSerial or serverMs > deadlineMs then return { serverMs } end

  local reply, wrote, problem = { serverMs, nil, nil, nil, nil }, false, false
  ${DIVIDE}
  ${READ_LOG}
  ${SEEK}

  local runAt, keysBefore = 3, 1
  while batch[runAt] do
    local times, kind, appMs, refusedElsewhere, count = fields(batch, runAt, runAt + 4)
    local nowMs = appMs or serverMs
    for _ = 1, times do
      ${RUN_COMMAND}
      keysBefore = keysBefore + count
    end
    runAt = runAt + 5 + count * 7
  end

  if wrote then
    local ttlMs = format('%d', deadlineMs - serverMs + ${HOUSEKEEPING_GRACE_MS})
    call('SET', receiptKey, pack('<d', serial) .. cmsgpack.pack(reply), 'PX', ttlMs)
  end
  return reply`;

/** The name under which Redis caches the script. */
export const SCRIPT_SHA = hash('sha1', SCRIPT);
