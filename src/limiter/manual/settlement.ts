import { invalid } from '../../core/errors.js';
import { parseOption, record } from '../../core/options.js';
import type { Limit } from '../../core/policy.js';
import { TRAITS } from '../../core/strategy.js';
import { isSameBudget } from '../charges/charge.js';
import type { Decision } from '../charges/decision.js';
import { COST } from '../policies/policy-parsers.js';
import type { PolicyRegistry } from '../policies/policy-registry.js';
import type { ReceiptLine } from '../charges/receipt.js';
import { callsOf, edgeAdmissionOf, hasSkippedCost } from '../requests/request-admissions.js';

/** What `settle` can reach. A limit that skipped the client has a name here, and no line. */
export interface Bill {
  /** Every limit that was asked for. */
  readonly names: readonly string[];
  /** The limits that a bare number could mean. It is ambiguous if there are several, and ignored if none. */
  readonly bareNames: readonly string[];
  /** What each call paid, in the order in which calls are settled. */
  readonly receipts: readonly (readonly ReceiptLine[])[];
}

/** `limits` are those that the check asked for, if some of them skipped the client. */
export function billOfDecision({ charges, receipt }: Decision, limits?: readonly Limit[]): Bill {
  const charged = charges.map(({ policy }) => policy);
  const withCost = namesOf((limits ?? charged).filter((limit) => hasCost(limit)));
  return {
    names: namesOf(limits ?? charged),
    bareNames: withCost.length === 1 ? withCost : namesOf(charged),
    receipts: [receipt?.lines ?? []],
  };
}

/**
 * A bare number means the one limit that sets a cost. Failing that, it means the route's limits, or else the
 * edge's, or else those of the manual checks. The guard's calls are settled before manual ones, the latest first.
 */
export function billOfRequest(req: object): Bill {
  const calls = callsOf(req).toReversed();
  const guarded = calls.filter((call) => !call.isManual);
  const manual = calls.filter((call) => call.isManual);
  const edge = edgeAdmissionOf(req);

  const onRoute = guarded.flatMap(({ limits }) => limits);
  const beforeHandler = [...guarded, ...(edge ? [edge] : [])];
  const charged = beforeHandler.flatMap(({ decisions }) => decisions.flatMap(({ charges }) => charges));
  const automatic = [...onRoute, ...(edge?.limits ?? []), ...charged.map(({ policy }) => policy)];
  const byHand = manual.flatMap(({ limits }) => limits);
  const withCost = namesOf([
    ...automatic.filter((limit) => hasCost(limit)),
    ...manual.flatMap(({ limits, wasGivenCost }) => limits.filter((limit) => hasCost(limit, wasGivenCost))),
  ]);

  const isMeantForSkipped = withCost.length === 0 && hasSkippedCost(req);
  const otherwise = [onRoute, charged.map(({ policy }) => policy), byHand].find(({ length }) => length > 0);
  return {
    names: namesOf([...automatic, ...byHand]),
    bareNames: withCost.length === 1 || isMeantForSkipped ? withCost : namesOf(otherwise ?? []),
    receipts: [...beforeHandler, ...manual].map(({ decisions }) =>
      decisions.flatMap(({ receipt }) => receipt?.lines ?? []),
    ),
  };
}

/** A concurrency limit's cost is a number of places, which cannot be settled. */
function hasCost({ setsCost, strategy }: Limit, wasGivenCost = false): boolean {
  return (setsCost || wasGivenCost) && !TRAITS[strategy].holdsPlaces;
}

function namesOf(limits: readonly Limit[]): string[] {
  return [...new Set(limits.map(({ name }) => name))];
}

/**
 * The lines that `settle` is asked to change, each with its true cost. For each policy, those are the lines of
 * the first call that has not been settled yet. It throws for bad input, before anything has changed.
 */
export function linesToSettle(
  bill: Bill,
  costs: unknown,
  policies: PolicyRegistry,
  location: string,
): [ReceiptLine, number][] {
  return Object.entries(costsByPolicy(bill, costs, location)).flatMap(([name, value]) => {
    if (!bill.names.includes(name)) {
      if (policies.has(name) || policies.routeLimitsNamed(name).length > 0) return [];
      const known =
        bill.names.length > 0
          ? `The call's limits are ${bill.names.join(', ')}`
          : `The policies are ${policies.names.join(', ')}`;
      throw invalid('policy', name, location, `No policy has that name. ${known}.`);
    }
    const cost = parseOption(COST, 'cost', value, location);
    const lines = bill.receipts.map((each) => each.filter(({ charge }) => charge.policy.name === name));
    if (lines.flat().some(({ charge }) => charge.leaseId))
      throw invalid('policy', name, location, 'A concurrency limit has no cost to settle. Use release().');
    const open =
      lines.find((each) => each.some(({ isSettled, isRefunded }) => !isSettled && !isRefunded)) ?? [];
    return open.map((line) => [line, shareOf(line, open, cost)] as [ReceiptLine, number]);
  });
}

function costsByPolicy({ bareNames }: Bill, costs: unknown, location: string): Record<string, unknown> {
  if (typeof costs === 'object' && costs !== null) return parseOption(record, 'cost', costs, location);
  if (bareNames.length <= 1) return Object.fromEntries(bareNames.map((name) => [name, costs]));
  const example = bareNames.map((name) => `${JSON.stringify(name)}: …`).join(', ');
  throw invalid('cost', costs, location, `There are several limits, so say which: { ${example} }.`);
}

/** A budget that two stages charged has two lines. The first keeps what it can, and the last takes the rest. */
function shareOf(line: ReceiptLine, lines: readonly ReceiptLine[], cost: number): number {
  const onBudget = lines.filter(({ charge }) => isSameBudget(charge, line.charge));
  const before = onBudget.slice(0, onBudget.indexOf(line)).reduce((sum, earlier) => sum + earlier.cost, 0);
  const left = Math.max(0, cost - before);
  return line === onBudget.at(-1) ? left : Math.min(left, line.cost);
}
