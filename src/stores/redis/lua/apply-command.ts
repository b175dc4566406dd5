import { fixedWindow } from './fixed-window.js';
import { slidingWindow } from './sliding-window.js';
import type { LuaStrategy } from './strategy.js';
import { tokenBucket } from './token-bucket.js';

const strategyDoes = (step: keyof LuaStrategy): string => `
  if strategy == 'fixedWindow' then ${fixedWindow[step]}
  elseif strategy == 'tokenBucket' then ${tokenBucket[step]}
  else ${slidingWindow[step]}
  end`;

/** Sets a variable to the first moment at which at most so many units count. */
const fallsTo = (variable: string, units: string): string => `
  local units, atMs = ${units}
  ${strategyDoes('fallsTo')}
  ${variable} = atMs`;

const RISES_AT = `if counted > 0 and limit > 0 then ${fallsTo('risesAtMs', '(counted < limit and counted or limit) - 1')} end`;

const ADMISSION = `
  if kind == 'consume' and admitted and cost > 0 then
    blockedUntilMs = 0
    local atMs
    ${strategyDoes('spend')}
    counted, lapsesOrRetryAtMs = counted + cost, atMs
  end
  remaining = limit - counted
  ${RISES_AT}`;

const REFUSAL = `
  -- A refusal that follows a block starts no other, or the retry time already given would be false.
  if kind == 'consume' and blockMs > 0 and (blockedUntilMs == 0 or nowMs >= max(untilMs, blockedUntilMs)) then
    blockedUntilMs = nowMs + blockMs
  end
  local room = limit - cost
  if limit > 0 and room >= 0 and counted > room then ${fallsTo('lapsesOrRetryAtMs', 'room')} end
  if nowMs < blockedUntilMs then
    risesAtMs, lapsesOrRetryAtMs = blockedUntilMs, max(blockedUntilMs, lapsesOrRetryAtMs)
  else
    remaining = max(0, limit - counted)
    ${RISES_AT}
  end`;

/**
 * The twin of `strategies/apply-command.ts`, for one charge on its loaded budget. It sets `fits`,
 * `remaining`, `risesAtMs` and `lapsesOrRetryAtMs`, and spends only if the command is `admitted`.
 */
export const APPLY_CHARGE = `
  if kind == 'consume' or kind == 'peek' then
    local counted, oldest, oldestLapsesAtMs, oldestSpentBefore = 0, length
    if nowMs < untilMs then ${strategyDoes('spentAt')} end
    fits = nowMs >= blockedUntilMs and limit > 0 and counted + cost <= limit
    if fits then ${ADMISSION} else ${REFUSAL} end
  elseif kind == 'block' then
    blockedUntilMs = max(blockedUntilMs, nowMs + blockMs)
  elseif kind == 'refund' and nowMs < lapsesAtMs then
    ${strategyDoes('refund')}
  end`;
