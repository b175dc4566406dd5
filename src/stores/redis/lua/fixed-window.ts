import type { LuaStrategy } from './strategy.js';

const setPeriodEnd = (endMs: string): string => `
  untilMs = ${endMs}
  credit = untilMs + math.ceil(windowMs / 2)`;

/** The twin of `countsUntilMs` in `strategies/periods.ts`. It declares a variable of that name. */
export const COUNTS_UNTIL = `
  local countsUntilMs = untilMs
  if periodsMs then
    for n = 2, #periodsMs do
      if untilMs <= periodsMs[n] then
        if 2 * untilMs > periodsMs[n - 1] + periodsMs[n] then countsUntilMs = periodsMs[n] end
        break
      end
    end
  end`;

/** The twin of `continuePeriod` in `strategies/periods.ts`. */
export const CONTINUE_PERIOD = `
  if periodsMs and nowMs < countsUntilMs then ${setPeriodEnd('nowMs < untilMs and untilMs or countsUntilMs')} end`;

/** The twin of `strategies/fixed-window.ts`. */
export const fixedWindow: LuaStrategy = {
  spentAt: `used = spent`,

  fallsTo: `atMs = countsUntilMs`,

  spend: `
    if nowMs >= untilMs then
      spent = 0
      if periodsMs then
        local boundary = 1
        while periodsMs[boundary] <= nowMs do boundary = boundary + 1 end
        ${setPeriodEnd('periodsMs[boundary]')}
      else
        untilMs = (floor(nowMs / windowMs) + 1) * windowMs
      end
      countsUntilMs = untilMs
    end
    spent = spent + cost
    used, atMs = spent, countsUntilMs`,

  refund: `
    if nowMs < lapsesAtMs and (lapsesAtMs == untilMs or lapsesAtMs == countsUntilMs) then
      spent = max(0, spent - cost)
    end`,
};
