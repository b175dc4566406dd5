import { APPLY_CHARGE } from './apply-command.js';
import { LOAD_BUDGET, READ_LOG, SAVE_BUDGET } from './budget-value.js';
import { SEEK } from './sliding-window.js';
import { DIVIDE } from './token-bucket.js';

/** The encoding of a charge's verdict: the flags `fits` and `isBlocked`, or else a `Problem` code times `problem`. */
export const Verdict = { fits: 1, isBlocked: 2, problem: 4 } as const;

/**
 * The `struct` format of a saved reply's header: its call's serial number and the end of its TTL. The reply follows in
 * MessagePack.
 */
const REPLY_HEAD = '<dd';
const REPLY_HEAD_BYTES = 16;
/**
 * A saved reply's TTL is set this much longer than needed, so that the next calls can skip the slow step of setting it.
 */
const REPLY_MARGIN_MS = 1000;

/** Lua that sets `serverMs` to the server's time in Unix ms. */
export const READ_CLOCK = `
  local time = redis.call('TIME')
  local serverMs = time[1] * 1000 + math.floor(time[2] / 1000)`;

/** Lua that applies one command to the keys after `keysBefore`, and adds four numbers for each charge to `reply`. */
const RUN_COMMAND = `
  local admitted = not refusedElsewhere
  problem = false
  -- A command with several charges first gets a dry run, so that it spends only if all can be read and all fit.
  for dryRuns = (#charges > 1 and kind ~= 'peek') and 1 or 0, 0, -1 do
    for i = 1, #charges do
      local key, leaseId = KEYS[keysBefore + i], leaseIds and leaseIds[keysBefore + i - 1]
      local strategy, limit, windowMs, cost, blockMs, shadow, lapsesAtMs,
        resolutionMs, periodsMs, blockStepsMs, resetsAfterBlock, keepsItsTime = fields(charges[i])
      limit = limit or math.huge
      local fits, isBlocked, used, risesAtMs, lapsesOrRetryAtMs = true, false, 0, 0, 0
      if isOffCalendar then
        fits, isBlocked = false, true
      elseif kind == 'reset' then
        wrote = call('DEL', key) > 0 or wrote
      elseif not problem then
        ${LOAD_BUDGET}
        if not problem then ${APPLY_CHARGE} end
        if not problem and dryRuns == 0 and kind ~= 'peek' then ${SAVE_BUDGET} end
      end
      admitted = admitted and (fits or shadow)
      local replyAt = (keysBefore + i - 2) * 4 + 2
      reply[replyAt] = problem and problem * ${Verdict.problem}
        or (fits and ${Verdict.fits} or 0) + (isBlocked and ${Verdict.isBlocked} or 0)
      -- A huge count goes as text, because node-redis 5 rounds the integers just below 2^53 as it reads them.
      reply[replyAt + 1] = used < 2 ^ 52 and used or format('%.0f', used)
      reply[replyAt + 2] = risesAtMs
      reply[replyAt + 3] = lapsesOrRetryAtMs
    end
  end`;

/** The Lua script that applies a batch of commands. `protocol.ts` describes its arguments and its reply. */
export const COMMANDS_SCRIPT = `
  local call, try, floor, min, max = redis.call, redis.pcall, math.floor, math.min, math.max
  local fields, pack, unpack, format = unpack, struct.pack, struct.unpack, string.format
  local batch, replyKey = cjson.decode(ARGV[1]), KEYS[1]
  local serial, deadlineMs, replyLifeMs, leaseIds = fields(batch, 1, 4)
  ${READ_CLOCK}

  -- If this call has already run, return its saved reply. A client that lost its connection sends its calls again.
  local savedReply = call('GET', replyKey)
  local lastSerial, keptUntilMs = 0, 0
  if savedReply then lastSerial, keptUntilMs = unpack('${REPLY_HEAD}', savedReply) end
  if serial == lastSerial then return (select(2, cmsgpack.unpack_one(savedReply, ${REPLY_HEAD_BYTES}))) end
  if serial < lastSerial or serverMs > deadlineMs then return { serverMs } end

  local reply, wrote, problem = { serverMs, nil, nil, nil, nil }, false
  ${DIVIDE}
  ${READ_LOG}
  ${SEEK}

  local keysBefore = 1
  for runAt = 5, #batch, 6 do
    local times, kind, appMs, refusedElsewhere, calendarMs, charges = fields(batch, runAt, runAt + 5)
    local nowMs = appMs or serverMs
    local isOffCalendar = calendarMs and (nowMs < calendarMs[1] or nowMs >= calendarMs[2])
    for _ = 1, times do
      ${RUN_COMMAND}
      keysBefore = keysBefore + #charges
    end
  end

  if wrote then
    local keepsTtl = keptUntilMs >= deadlineMs + replyLifeMs
    if not keepsTtl then keptUntilMs = deadlineMs + replyLifeMs + ${REPLY_MARGIN_MS} end
    savedReply = pack('${REPLY_HEAD}', serial, keptUntilMs) .. cmsgpack.pack(reply)
    if keepsTtl then
      call('SETRANGE', replyKey, '0', savedReply)
    else
      call('SET', replyKey, savedReply, 'PX', format('%d', keptUntilMs - serverMs))
    end
  end
  return reply`;
