// The Lua versions of the functions in `strategies/blocks.ts`.

const STRIKES = `(nowMs < strikesUntilMs and strikes or 0)`;

const endBlockAt = (endMs: string): string => `
  blockedUntilMs = ${endMs}
  if blockStepsMs and strikesNow > 0 then
    strikes, strikesUntilMs = strikesNow, blockedUntilMs + max(fields(blockStepsMs))
  end`;

export const FORGET_OLD_BLOCK = `if nowMs >= max(untilMs, blockedUntilMs) then blockedUntilMs = 0 end`;

export const RESET_AFTER_BLOCK = `
  if resetsAfterBlock and blockedUntilMs > 0 and nowMs >= blockedUntilMs then
    spent, untilMs, blockedUntilMs, first, firstLapsesAtMs, firstSpentBefore = 0, 0, 0, length, 0, 0
  end`;

export const BLOCK_ON_REFUSAL = `
  if blockMs > 0 then
    ${FORGET_OLD_BLOCK}
    if blockedUntilMs == 0 then
      local strikesNow = blockStepsMs and min(${STRIKES} + 1, #blockStepsMs)
      ${endBlockAt('nowMs + (blockStepsMs and blockStepsMs[strikesNow] or blockMs)')}
    end
  end`;

export const BLOCK = `
  local strikesNow = ${STRIKES}
  ${endBlockAt('max(blockedUntilMs, nowMs + blockMs)')}`;

export const UNBLOCK = `
  if nowMs < blockedUntilMs then
    local strikesNow = ${STRIKES}
    ${endBlockAt('nowMs')}
  end`;
