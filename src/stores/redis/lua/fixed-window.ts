import type { LuaStrategy } from './strategy.js';

const HALF_MS = 'math.ceil(windowMs / 2)';

/** The Lua version of `countsUntilMs` in `strategies/periods.ts`. It declares `countsUntilMs` and `lastEndMs`. */
const COUNTS_UNTIL = `
  local lastEndMs, countsUntilMs = untilMs, untilMs
  if periodsMs then
    local movedByMs = credit - untilMs - ${HALF_MS}
    if movedByMs > 0 and nowMs < untilMs - movedByMs then lastEndMs = untilMs - movedByMs end
    countsUntilMs = lastEndMs
    for n = 2, #periodsMs do
      if lastEndMs <= periodsMs[n] then
        if 2 * lastEndMs > periodsMs[n - 1] + periodsMs[n] then countsUntilMs = periodsMs[n] end
        break
      end
    end
  end`;

/** The Lua version of `followSchedule` in `strategies/periods.ts`. */
export const FOLLOW_SCHEDULE = `
  if periodsMs then
    ${COUNTS_UNTIL}
    if nowMs < countsUntilMs then
      untilMs = countsUntilMs
      credit = untilMs + ${HALF_MS} + (nowMs < lastEndMs and untilMs - lastEndMs or 0)
    end
  end`;

/** The Lua version of `strategies/fixed-window.ts`. */
export const fixedWindow: LuaStrategy = {
  spentAt: `used = spent`,

  fallsTo: `atMs = untilMs`,

  spend: `
    if nowMs >= untilMs then
      spent = 0
      if periodsMs then
        local boundary = 1
        while periodsMs[boundary] <= nowMs do boundary = boundary + 1 end
        untilMs = periodsMs[boundary]
        credit = untilMs + ${HALF_MS}
      else
        untilMs = (floor(nowMs / windowMs) + 1) * windowMs
      end
    end
    spent = spent + cost
    used, atMs = spent, untilMs`,

  refund: `
    ${COUNTS_UNTIL}
    if nowMs < lapsesAtMs and (lapsesAtMs == untilMs or lapsesAtMs == countsUntilMs) then
      spent = max(0, spent - cost)
    end`,
};
