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

/**
 * The limits and costs that one `settle` call can change. A limit that skipped the client is in `names`, but
 * has no line in `receipts`.
 */
export interface Bill {
  /** The names of all the limits that were asked for. */
  readonly names: readonly string[];
  /**
   * The names of the limits that `settle` could mean when it is given a plain number, and not costs by policy.
   * With several it throws, and with none it does nothing.
   */
  readonly bareNames: readonly string[];
  /** The receipt lines of each check, in the order in which `settle` goes through the checks. */
  readonly receipts: readonly (readonly ReceiptLine[])[];
}

/**
 * Builds the `Bill` for one decision. If some limits skipped the client, `limits` must list all that were asked
 * for.
 */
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
 * Builds the `Bill` for all the checks made on a request. The guard's checks come before manual ones, each
 * latest first. A plain number given to `settle` means the one limit that sets a `cost`. If there is not
 * exactly one, it means the route's limits, or else the `edgeLimits`, or else the limits of the manual checks.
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

/**
 * Whether the policy or the call set a cost that `settle` can change. A concurrency limit's cost cannot be
 * settled.
 */
function hasCost({ setsCost, strategy }: Limit, wasGivenCost = false): boolean {
  return (setsCost || wasGivenCost) && !TRAITS[strategy].holdsPlaces;
}

function namesOf(limits: readonly Limit[]): string[] {
  return [...new Set(limits.map(({ name }) => name))];
}

/**
 * Returns the receipt lines that `settle` must change, each with its true cost. For each policy, they are the
 * lines of the first check that is not yet settled or refunded. It throws for bad input, before anything has
 * changed.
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

/**
 * Returns the part of the true `cost` that belongs to `line`. That is all of it, unless several stages charged
 * the same budget. Then each earlier line takes up to its own estimate, and the last takes the rest.
 */
function shareOf(line: ReceiptLine, lines: readonly ReceiptLine[], cost: number): number {
  const onBudget = lines.filter(({ charge }) => isSameBudget(charge, line.charge));
  const before = onBudget.slice(0, onBudget.indexOf(line)).reduce((sum, earlier) => sum + earlier.cost, 0);
  const left = Math.max(0, cost - before);
  return line === onBudget.at(-1) ? left : Math.min(left, line.cost);
}
