// The rows of a run as Markdown.
import { misses, spreadOf, targetOf, withUnit } from './rows.mjs';

export const STRATEGY_TITLES = {
  fixedWindow: 'Fixed window',
  slidingWindow: 'Sliding window',
  tokenBucket: 'Token bucket',
};

const ONE_FIGURE = { value: 'Measured' };
const { fixedWindow, tokenBucket } = STRATEGY_TITLES;
const FIRST_HEADING = 'Store, checks in flight';

/** The headings of each table: of its labels, its figures and what stands beside them. */
export const TABLES = {
  requests: { label: 'Store, connections', columns: STRATEGY_TITLES, beside: 'Peers, a second' },
  prefetch: { label: 'Store, load', columns: { fixedWindow, tokenBucket }, beside: 'Theirs, a second' },
  cap: { label: 'Store', columns: { fixedWindow, tokenBucket }, beside: 'Without prefetch' },
  loading: { label: 'Case', columns: ONE_FIGURE, beside: 'Times' },
  // The picture shows the spreads of this one.
  peers: { label: FIRST_HEADING, columns: STRATEGY_TITLES, beside: 'Peers, a second', hidesSpread: true },
  http: { label: 'Platform, ours / theirs', columns: STRATEGY_TITLES, beside: 'Theirs, a second' },
  options: { label: 'This / that: store, in flight', columns: ONE_FIGURE, beside: 'That, a second' },
  throttler: { label: 'Case', columns: ONE_FIGURE, beside: 'Theirs' },
  overload: { label: 'Store', columns: ONE_FIGURE, beside: 'The flood' },
  release: { label: FIRST_HEADING, columns: STRATEGY_TITLES },
  growth: { label: 'Case', columns: STRATEGY_TITLES, beside: 'Peers' },
};

const line = (cells) => `| ${cells.filter((cell) => cell !== undefined).join(' | ')} |`;

export function drawTable({ label, columns, beside, hidesSpread }, rows) {
  const cellOf = (figure, target) => {
    if (!figure) return '';
    const value = withUnit(figure.median, figure.unit);
    return (misses(figure, target) ? `**${value}**` : value) + (hidesSpread ? '' : spreadOf(figure));
  };
  const headings = [label, ...Object.values(columns), 'Target', beside];
  return [
    line(headings),
    line(headings.map((heading) => heading && '-')),
    ...rows.map((row) =>
      line([
        row.label,
        ...Object.keys(columns).map((name) => cellOf(row.figures[name], row.target)),
        targetOf(row),
        beside && (row.beside ?? ''),
      ]),
    ),
  ].join('\n');
}
