import { CommandSkippedError, describeError, UnreadableBudgetError } from '../../core/errors.js';
import type { LimitCharge } from '../charges/charge.js';
import { labelUnder } from '../clients/labels.js';
import { Decision, uncounted } from '../charges/decision.js';
import type { LimiterEvents } from '../reporting/events.js';
import type { Backlog } from '../write-back/backlog.js';
import type { LimitCommand } from '../ledger/command.js';
import { StoreTimeoutError } from './deadlines.js';
import type { Failure } from './reply.js';

/** The wait that a refusal reports when the store is down and the policy has `onStoreError: 'deny'`. */
const OUTAGE_RETRY_MS = 1000;

/**
 * Decides a command that the store did not answer, and queues what it spends in the backlog. Each limit follows
 * its own `onStoreError`, and nothing is spent unless all of them admit the request. A `spend` command is
 * always counted, because its work has already been done.
 */
export function decideAlone(backlog: Backlog, command: LimitCommand, failure?: Failure): Decision {
  const { kind, charges } = command;
  const { lastKnown } = backlog;
  const modeOf = ({ policy }: LimitCharge): string => (kind === 'spend' ? 'local' : policy.onStoreError);
  const denies = (charge: LimitCharge): boolean => modeOf(charge) === 'deny' && !charge.shadow;
  const isDenied = charges.some(denies);
  const local = isDenied ? [] : charges.filter((charge) => modeOf(charge) === 'local');

  const blockEndOf = (charge: LimitCharge): number =>
    charge.blockMs && lastKnown.memory.blockedUntilMs(charge);
  const blockEndsBefore = local.map(blockEndOf);
  const { nowMs, outcomes: localOutcomes } = lastKnown.execute(kind, local);
  local.forEach((charge, i) => {
    if (blockEndOf(charge) > blockEndsBefore[i]) backlog.keepBlock(charge, blockEndOf(charge));
  });

  const outcomes = charges.map((charge) =>
    denies(charge)
      ? { ...uncounted(charge), fits: false, remaining: 0, retryAtMs: nowMs + OUTAGE_RETRY_MS }
      : (localOutcomes[local.indexOf(charge)] ?? uncounted(charge)),
  );
  const kept = kind === 'peek' ? outcomes : backlog.keep(charges, outcomes, failure);
  return new Decision(charges, { nowMs, outcomes: kept }, isDenied ? 'none' : 'fallback', kind === 'peek');
}

/**
 * Reports why the store did not answer a check: a warning for an unreadable or locked budget, or a `shed` event
 * for an overloaded store. It reports nothing for an outage, which `Link` does.
 */
export function reportFailure(
  events: LimiterEvents,
  { error }: Failure,
  charges: readonly LimitCharge[],
  isOutage: boolean,
): void {
  const reason = error instanceof CommandSkippedError ? error.reason : undefined;
  const warn = (trouble: string, until: string): void =>
    void events.emit(
      'warning',
      `${trouble}: ${describeError(error)}. onStoreError decides for it until it ${until}.`,
    );
  const policyOf = ({ policy }: LimitCharge): string => JSON.stringify(policy.name);

  if (error instanceof UnreadableBudgetError) {
    const budgets = charges.map((charge) => `${policyOf(charge)} of ${labelUnder(charge)}`);
    warn(`Cannot read the budget ${budgets.join(' or ')}`, 'expires or is reset');
  } else if (reason === 'locked') {
    // Leave the client out of the message, so that the log can drop the repeats for other clients as duplicates.
    warn(`Cannot reach a budget under ${charges.map(policyOf).join(' or ')}`, 'can be reached');
  } else if ((reason === 'overload' || error instanceof StoreTimeoutError) && !isOutage) events.emit('shed');
}
