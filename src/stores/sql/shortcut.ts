import { budgetDigest } from '../../core/digest.js';
import { emptyState } from '../../core/state.js';
import type { StoreCommand, StoreResult } from '../../core/store.js';
import { applyCommand } from '../../strategies/apply-command.js';
import { fixedWindow } from '../../strategies/fixed-window.js';
import type { Dialect, Increment } from './dialects/dialect.js';
import type { Session } from './session.js';

/** The commands that were admitted, and the server's time if any was. */
export interface Admissions {
  readonly answers: ReadonlyMap<StoreCommand, StoreResult>;
  readonly serverMs?: number;
}

export const NO_ADMISSIONS: Admissions = { answers: new Map() };

/** All that a batch asks of one budget. */
type Claim = { -readonly [Field in keyof Increment]: Increment[Field] } & { commands: StoreCommand[] };

/**
 * Admits a batch of plain fixed-window checks with one native upsert. A budget is charged for all of its
 * checks or for none: a refusal, a block or an unreadable row leaves them to a transaction.
 *
 * Windows are worked out here from `expectedMs`, a guess at the server's time, and the statement holds only
 * if the server's clock is in those windows and within `slackMs` of the guess. So a wrong guess costs a round
 * trip and no exactness, and a check that was held up past its deadline is not charged late.
 */
export async function tryShortcut(
  session: Session,
  { counter }: Dialect,
  commands: readonly StoreCommand[],
  expectedMs: number,
  slackMs: number,
): Promise<Admissions> {
  if (!counter || !commands.every(isPlain)) return NO_ADMISSIONS;
  const span = { fromMs: expectedMs - slackMs, toMs: expectedMs + slackMs };
  const claims = new Map<string, Claim>();
  for (const command of commands) {
    const [charge] = command.charges;
    const key = budgetDigest(charge);
    const untilMs = fixedWindow.spend(emptyState(), charge, 0, command.nowMs ?? expectedMs);
    const claim = claims.get(key) ?? { key, cost: 0, limit: charge.limit, untilMs, commands: [] };
    if (claim.untilMs !== untilMs || claims.set(key, claim).size > counter.maxBudgets) return NO_ADMISSIONS;
    claim.cost += charge.cost;
    claim.limit = Math.min(claim.limit, charge.limit);
    claim.commands.push(command);
    if (command.nowMs !== undefined) continue;
    span.fromMs = Math.max(span.fromMs, untilMs - charge.windowMs);
    span.toMs = Math.min(span.toMs, untilMs);
  }

  const fitting = [...claims.keys()]
    .sort()
    .map((key) => claims.get(key)!)
    .filter(({ cost, limit }) => cost <= limit);
  const counted = fitting.length > 0 ? await counter.increment(session, fitting, span) : [];
  const answers = new Map<StoreCommand, StoreResult>();
  for (const { key, spent, serverMs } of counted) {
    const { cost, untilMs, commands } = claims.get(key)!;
    const states = [{ ...emptyState(), spent: spent - cost, untilMs }];
    for (const command of commands)
      answers.set(command, applyCommand(command, states, command.nowMs ?? serverMs));
  }
  return { answers, serverMs: counted.at(-1)?.serverMs };
}

function isPlain({ kind, charges, abandoned }: StoreCommand): boolean {
  const [{ strategy, cost }] = charges;
  return kind === 'consume' && charges.length === 1 && strategy === 'fixedWindow' && cost > 0 && !abandoned;
}
