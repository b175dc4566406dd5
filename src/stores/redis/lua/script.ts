import { hash } from 'node:crypto';
import { HOUSEKEEPING_GRACE_MS } from '../../../core/state.js';
import { APPLY_COMMAND } from './apply-command.js';
import { BUDGET_VALUE, Status } from './budget-value.js';
import { FIXED_WINDOW } from './fixed-window.js';
import { SLIDING_WINDOW } from './sliding-window.js';
import { TOKEN_BUCKET } from './token-bucket.js';

/** A TTL runs on the server's clock, and an app's own clock may lag it or stand still. */
const APP_CLOCK_GRACE_MS = 60_000;

const PRELUDE = `
local call, floor, max, min = redis.call, math.floor, math.max, math.min
local pack, unpack, format, sub = struct.pack, struct.unpack, string.format, string.sub
`;

/**
 * KEYS are the sender's receipt, then the budget of every charge. ARGV[1] is a `Batch` as JSON. The reply
 * is the server's time and, unless the batch came too late, each command's status and outcomes.
 */
const RUN_BATCH = `
local batch, receiptKey = cjson.decode(ARGV[1]), KEYS[1]
local time = call('TIME')
local serverMs = time[1] * 1000 + floor(time[2] / 1000)
local reply, states, wrote = { serverMs }, {}, false

-- A client that lost its connection sends its calls again. They get their first answer.
local receipt = call('GET', receiptKey)
if receipt then
  local serial, replyFrom = unpack('>d', receipt)
  if serial == batch.serial then return cmsgpack.unpack(sub(receipt, replyFrom)) end
  if serial > batch.serial then return reply end
end
if serverMs > batch.deadlineMs then return reply end

local function run(command, keysBefore)
  local charges, nowMs = command.charges, command.nowMs or serverMs
  if command.kind == 'reset' then
    for i = 1, #charges do call('DEL', KEYS[keysBefore + i]) end
    wrote = true
    return
  end
  for i = 1, #charges do states[i] = loadState(KEYS[keysBefore + i], charges[i].strategy == 'slidingWindow') end
  applyCommand(command, states, nowMs, reply)
  local graceMs = command.nowMs and ${APP_CLOCK_GRACE_MS} or ${HOUSEKEEPING_GRACE_MS}
  for i = 1, #charges do wrote = saveState(states[i], nowMs, graceMs) or wrote end
end

local keysBefore = 1
for _, command in ipairs(batch.commands) do
  for _ = 1, command.times do
    local statusAt = #reply + 1
    reply[statusAt] = ${Status.applied}
    local applied, failure = pcall(run, command, keysBefore)
    if not applied then
      if not unreadableStatus then return redis.error_reply(type(failure) == 'table' and failure.err or failure) end
      for i = #reply, statusAt + 1, -1 do reply[i] = nil end
      reply[statusAt], unreadableStatus = unreadableStatus, nil
    end
    keysBefore = keysBefore + #command.charges
  end
end

if wrote then
  local ttlMs = format('%d', batch.deadlineMs - serverMs + ${HOUSEKEEPING_GRACE_MS})
  call('SET', receiptKey, pack('>d', batch.serial) .. cmsgpack.pack(reply), 'PX', ttlMs)
end
return reply
`;

/** The one script that the store runs. */
export const SCRIPT =
  PRELUDE + BUDGET_VALUE + FIXED_WINDOW + SLIDING_WINDOW + TOKEN_BUCKET + APPLY_COMMAND + RUN_BATCH;

/** The name under which Redis caches the script. */
export const SCRIPT_SHA = hash('sha1', SCRIPT);
