import { budgetDigest } from '../../core/digest.js';
import { emptyState } from '../../core/state.js';
import type { StoreCommand } from '../../core/store.js';
import { applyCommand } from '../../strategies/apply-command.js';
import { fixedWindow } from '../../strategies/fixed-window.js';
import type { BatchResult } from './batch.js';
import type { Dialect } from './dialects/dialect.js';
import { plainRow } from './row.js';
import type { Session } from './session.js';

/**
 * Admits a lone fixed-window check with one native upsert. It resolves to nothing, having charged nothing,
 * in any other case: a refusal, a block, an unreadable row.
 *
 * The window is worked out here from `expectedMs`, a guess at the server's time, and the statement holds
 * only if the server's clock is in that window and within `slackMs` of the guess. So a wrong guess costs a
 * round trip and no exactness, and a check that was held up past its deadline is not charged late.
 */
export async function tryShortcut(
  session: Session,
  dialect: Dialect,
  commands: readonly StoreCommand[],
  expectedMs: number,
  slackMs: number,
): Promise<BatchResult | undefined> {
  const [command] = commands;
  const [charge] = command.charges;
  const { strategy, cost, limit, windowMs } = charge;
  const isLone = commands.length === 1 && command.charges.length === 1 && !command.abandoned;
  const isPlain = command.kind === 'consume' && strategy === 'fixedWindow' && cost > 0 && cost <= limit;
  if (!dialect.increment || !isLone || !isPlain) return undefined;

  const state = emptyState();
  const untilMs = fixedWindow.spend(state, charge, cost, command.nowMs ?? expectedMs);
  const [startMs, endMs] = command.nowMs === undefined ? [untilMs - windowMs, untilMs] : [0, Infinity];
  const counted = await dialect.increment(session, {
    row: plainRow(budgetDigest(charge), cost, untilMs),
    maxSpent: limit - cost,
    fromMs: Math.max(startMs, expectedMs - slackMs),
    toMs: Math.min(endMs, expectedMs + slackMs),
  });
  if (!counted) return undefined;

  const { spent, serverMs } = counted;
  state.spent = spent - cost;
  return { answers: [applyCommand(command, [state], command.nowMs ?? serverMs)], serverMs };
}
