import { invalid } from '../core/errors.js';
import { parseOption, record } from '../core/options.js';
import type { Admission } from './admission.js';
import { isSameBudget } from './charge.js';
import type { Decision } from './decision.js';
import { COST } from './policies/policy-parsers.js';
import type { ReceiptLine } from './receipt.js';

/** What a call was checked against, and what it paid. A limit that skipped it has a name and no line. */
export interface Bill {
  /** The policies that a bare number could mean. */
  readonly policies: readonly string[];
  /** Those that must be named. */
  readonly edgePolicies: readonly string[];
  readonly lines: readonly ReceiptLine[];
}

export function billOfDecision({ limits, receipt }: Decision): Bill {
  return { policies: limits.map(({ policy }) => policy), edgePolicies: [], lines: receipt?.lines ?? [] };
}

export function billOfAdmission({ limits, decisions, edgeDecision }: Admission): Bill {
  const atEdge = edgeDecision?.limits.map(({ policy }) => policy) ?? [];
  return {
    policies: limits.length > 0 ? limits.map(({ name }) => name) : atEdge,
    edgePolicies: atEdge,
    lines: decisions.flatMap(({ receipt }) => receipt?.lines ?? []),
  };
}

/**
 * The lines that `settle` is asked to change, each with its true cost. Calls that share a `req` have a bill
 * each, and the first that is still open is meant. It throws for bad input, before anything has changed.
 */
export function linesToSettle(
  bills: readonly Bill[],
  costs: unknown,
  place: string,
): [ReceiptLine, number][] {
  const names = [...new Set(bills.flatMap(({ policies }) => policies))];
  const known = [...new Set([...names, ...bills.flatMap(({ edgePolicies }) => edgePolicies)])];
  const isBare = typeof costs !== 'object' || costs === null;
  if (isBare && names.length > 1) {
    const example = names.map((name) => `${JSON.stringify(name)}: …`).join(', ');
    throw invalid('cost', costs, place, `There are several limits, so say which: { ${example} }.`);
  }

  const byPolicy = isBare ? { [names[0]]: costs } : parseOption(record, 'cost', costs, place);
  return Object.entries(byPolicy).flatMap(([name, value]) => {
    if (!known.includes(name))
      throw invalid('policy', name, place, `The call's limits are ${known.join(', ')}.`);
    const cost = parseOption(COST, 'cost', value, place);
    const lines = bills.map((bill) => bill.lines.filter(({ charge }) => charge.policy.name === name));
    if (lines.flat().some(({ charge }) => charge.leaseId))
      throw invalid('policy', name, place, 'A concurrency limit has no cost to settle. Use release().');
    const open =
      lines.find((each) => each.some(({ isSettled, isRefunded }) => !isSettled && !isRefunded)) ?? [];
    return open.map((line) => [line, shareOf(line, open, cost)] as [ReceiptLine, number]);
  });
}

/** A budget that two stages charged has two lines. The first keeps what it can, and the last takes the rest. */
function shareOf(line: ReceiptLine, lines: readonly ReceiptLine[], cost: number): number {
  const onBudget = lines.filter(({ charge }) => isSameBudget(charge, line.charge));
  const before = onBudget.slice(0, onBudget.indexOf(line)).reduce((sum, earlier) => sum + earlier.cost, 0);
  const left = Math.max(0, cost - before);
  return line === onBudget.at(-1) ? left : Math.min(left, line.cost);
}
