// A row is `{ table, label, figures, target?, beside? }`. It has a figure for each strategy that it measured,
// or one named `value`. A figure is `{ median, low, high, unit }`, and a target `{ atLeast }` or `{ atMost }`.

export function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

const rounded = (number) => Number(number.toPrecision(3));

export const shown = (number, digits = 3) =>
  number.toLocaleString('en', { maximumSignificantDigits: digits });

export function figure(samples, unit) {
  const [middle, low, high] = [median(samples), Math.min(...samples), Math.max(...samples)].map(rounded);
  return { median: middle, low, high, unit };
}

/** The ratio of two series, taken round by round. */
export function ratio(ours, theirs) {
  return figure(
    ours.map((value, round) => value / theirs[round]),
    'x',
  );
}

export const atLeast = (least) => least && { atLeast: least };

export function byStrategy(contestants, figureOf) {
  return Object.fromEntries(contestants.map((each, index) => [each.policy.strategy, figureOf(each, index)]));
}

/** Our contestants against the fastest of some others, from the rates of a race. */
export function againstFastest(rates, contestants, others) {
  const rateOf = (contestant) => median(rates.get(contestant));
  const ranked = others.toSorted((a, b) => rateOf(b) - rateOf(a));
  return {
    figures: byStrategy(contestants, (each) => ratio(rates.get(each), rates.get(ranked[0]))),
    beside: ranked
      .map((other) => `${others.length > 1 ? `${other.library} ` : ''}${shown(rateOf(other))}`)
      .join(', '),
  };
}

/** One contestant against another, from the rates of a race. */
export function against(rates, contestant, other) {
  const theirs = rates.get(other);
  return { figures: { value: ratio(rates.get(contestant), theirs) }, beside: shown(median(theirs)) };
}

export const misses = ({ median }, target) => median < target?.atLeast || median > target?.atMost;

export const withUnit = (number, unit) => shown(number) + (unit === 'x' || unit === '%' ? unit : ` ${unit}`);

export const spreadOf = ({ low, high }) => (low === high ? '' : ` (${shown(low, 2)}–${shown(high, 2)})`);

export function targetOf({ figures, target }) {
  if (!target) return '';
  const [{ unit }] = Object.values(figures);
  return 'atLeast' in target ? `≥ ${withUnit(target.atLeast, unit)}` : `≤ ${withUnit(target.atMost, unit)}`;
}

/** A row for the terminal. */
export function describeRow(row, { judged }) {
  const lines = Object.entries(row.figures).map(([name, each]) => {
    const verdict = judged && misses(each, row.target) ? '  MISSED' : '';
    return `    ${name.padEnd(15)}${withUnit(each.median, each.unit)}${spreadOf(each)}${verdict}`;
  });
  const notes = [row.target && `target ${targetOf(row)}`, row.beside && `against ${row.beside}`];
  return [`  ${[row.label, ...notes].filter(Boolean).join('; ')}`, ...lines].join('\n');
}
