import type { CommandKind } from '../../../core/store.js';
import type { RateLimitStrategy } from '../../../core/strategy.js';
import { STRATEGIES as TYPESCRIPT_STRATEGIES } from '../../../strategies/apply-command.js';
import { BLOCK, BLOCK_ON_REFUSAL, FORGET_OLD_BLOCK, RESET_AFTER_BLOCK, UNBLOCK } from './blocks.js';
import { concurrency, RENEW_LEASE } from './concurrency.js';
import { fixedWindow, FOLLOW_SCHEDULE } from './fixed-window.js';
import { slidingWindow } from './sliding-window.js';
import { type LuaStrategy, switchOn } from './strategy.js';
import { tokenBucket } from './token-bucket.js';

const STRATEGIES: Readonly<Record<RateLimitStrategy, LuaStrategy>> = {
  fixedWindow,
  slidingWindow,
  tokenBucket,
  concurrency,
};

const strategyDoes = (step: keyof LuaStrategy): string =>
  switchOn(
    'strategy',
    Object.fromEntries(Object.entries(STRATEGIES).map(([name, lua]) => [name, lua[step]])),
  );

/** Returns Lua that sets `variable` to the first time at which no more than `units` are in use. */
const fallsTo = (variable: string, units: string): string => `
  local units, atMs = ${units}
  ${strategyDoes('fallsTo')}
  ${variable} = atMs`;

const USED_AT = `if nowMs < untilMs then ${strategyDoes('spentAt')} end`;

/** Returns Lua that spends the cost if `condition` holds. The cost is cut so that the total stays a safe integer. */
const spendIf = (condition: string, lapsesByMs: string, first: string): string => `
  if used + cost > ${Number.MAX_SAFE_INTEGER} then cost = ${Number.MAX_SAFE_INTEGER} - used end
  if cost > 0 and ${condition} then
    ${first}
    local lapsesByMs, atMs = ${lapsesByMs}
    ${strategyDoes('spend')}
    lapsesOrRetryAtMs = atMs
  end`;

const STANDING = `
  if nowMs < blockedUntilMs then
    isBlocked, risesAtMs = true, blockedUntilMs
  elseif used > 0 and limit > 0 then
    ${fallsTo('risesAtMs', '(used < limit and used or limit) - 1')}
  end`;

/** Lua that puts a refusal's retry time at least the strategy's `minRetryMs` ahead. */
const APPLY_MIN_RETRY = switchOn(
  'strategy',
  Object.fromEntries(
    Object.entries(TYPESCRIPT_STRATEGIES).map(([name, { minRetryMs }]) => [
      name,
      minRetryMs > 0 ? `lapsesOrRetryAtMs = max(lapsesOrRetryAtMs, nowMs + ${minRetryMs})` : '',
    ]),
  ),
);

const REFUSAL = `
  if kind == 'consume' then ${BLOCK_ON_REFUSAL} end
  local room = limit - cost
  local willReset = resetsAfterBlock and nowMs < blockedUntilMs
  if limit > 0 and room >= 0 and used > room and not willReset then ${fallsTo('lapsesOrRetryAtMs', 'room')} end
  if nowMs < blockedUntilMs then lapsesOrRetryAtMs = max(lapsesOrRetryAtMs, blockedUntilMs) end
  ${APPLY_MIN_RETRY}`;

const CHECK = `
  ${FOLLOW_SCHEDULE}
  ${RESET_AFTER_BLOCK}
  ${USED_AT}
  fits = nowMs >= blockedUntilMs and limit > 0 and used + cost <= limit
  if fits then
    ${spendIf(`kind == 'consume' and admitted`, 'false', 'blockedUntilMs = 0')}
  else
    ${REFUSAL}
  end
  ${STANDING}`;

const COMMANDS: Readonly<Record<CommandKind, string>> = {
  consume: CHECK,
  peek: CHECK,
  refund: strategyDoes('refund'),
  spend: `
    ${FOLLOW_SCHEDULE}
    ${RESET_AFTER_BLOCK}
    ${USED_AT}
    ${spendIf('(lapsesAtMs == 0 or nowMs < lapsesAtMs)', 'lapsesAtMs > 0 and lapsesAtMs', FORGET_OLD_BLOCK)}
    ${STANDING}`,
  renew: `
    local atMs = 0
    ${RENEW_LEASE}
    fits, lapsesOrRetryAtMs, isBlocked = atMs > 0, atMs, nowMs < blockedUntilMs
    if isBlocked then risesAtMs = blockedUntilMs end`,
  block: BLOCK,
  unblock: UNBLOCK,
  // A reset needs no code here: `RUN_COMMAND` deletes the key without reading it, so it also clears an unreadable one.
  reset: '',
};

/**
 * The Lua version of `strategies/apply-command.ts`, for one charge on its loaded budget. It sets `fits`, `used`,
 * `isBlocked`, `risesAtMs` and `lapsesOrRetryAtMs`. A `consume` spends only if the command is `admitted`.
 */
export const APPLY_CHARGE = `
  local oldest, rebasedBy, oldestLapsesAtMs, oldestSpentBefore = length, 0
  ${switchOn('kind', COMMANDS)}`;
