import type { LuaStrategy } from './strategy.js';

/** The twin of `strategies/fixed-window.ts`. */
export const fixedWindow: LuaStrategy = {
  spentAt: `counted = spent`,

  fallsTo: `atMs = untilMs`,

  spend: `
    if nowMs >= untilMs then
      spent = 0
      untilMs = (floor(nowMs / windowMs) + 1) * windowMs
    end
    spent = spent + cost
    atMs = untilMs`,

  refund: `if untilMs == lapsesAtMs then spent = max(0, spent - cost) end`,
};
