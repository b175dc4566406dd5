import type { LuaStrategy } from './strategy.js';

/** The twin of `strategies/fixed-window.ts`. */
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
      else
        untilMs = (floor(nowMs / windowMs) + 1) * windowMs
      end
    end
    spent = spent + cost
    used, atMs = spent, untilMs`,

  refund: `if nowMs < lapsesAtMs and untilMs == lapsesAtMs then spent = max(0, spent - cost) end`,
};
