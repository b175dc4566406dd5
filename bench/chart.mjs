// Throughput against the peers as an SVG: a bar from 1x to the median, its spread, and a mark at the target.
import { cellsOf } from './rows.mjs';

const WIDTH = 880;
const [PLOT_LEFT, PLOT_RIGHT] = [350, 760];
const [TOP, LINE] = [84, 18];
const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500];
const COLOURS = { met: '#1a7f64', missed: '#cf4a1f', '': '#7a8699' };

const escaped = (text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
const text = (x, y, content, attributes = '') =>
  `<text x="${x}" y="${y}" ${attributes}>${escaped(content)}</text>`;
const line = (x1, y1, x2, y2, stroke, width = 1) =>
  `<path d="M${x1} ${y1}L${x2} ${y2}" stroke="${stroke}" stroke-width="${width}"/>`;

/** `cases` are `{ title, rows }`. */
export function drawChart(cases) {
  const groups = cases
    .map(({ title, rows }) => ({
      title,
      rows: rows.filter(({ against }) => ['flexible', 'unprefixed', 'throttler'].includes(against)),
    }))
    .filter(({ rows }) => rows.length > 0);
  const values = groups.flatMap(({ rows }) =>
    rows.flatMap(({ low, high, target }) => [low, high, target?.atLeast ?? 1]),
  );
  const [least, most] = [Math.min(0.5, ...values), Math.max(2, ...values)];
  const xOf = (ratio) =>
    Math.round(PLOT_LEFT + ((PLOT_RIGHT - PLOT_LEFT) * Math.log(ratio / least)) / Math.log(most / least));

  const marks = [];
  let y = TOP;
  for (const { title, rows } of groups) {
    marks.push(text(16, (y += LINE + 6), title, 'font-weight="bold"'));
    for (const row of rows) {
      const { label, value, verdict } = cellsOf(row);
      const middle = (y += LINE) - 4;
      marks.push(
        text(28, y, label),
        line(xOf(1), middle, xOf(row.median), middle, COLOURS[verdict], 11),
        line(xOf(row.low), middle, xOf(row.high), middle, '#1f2328'),
        text(PLOT_RIGHT + 16, y, `${value} ${verdict}`.trim(), verdict && `fill="${COLOURS[verdict]}"`),
      );
      if (row.target)
        marks.push(
          line(xOf(row.target.atLeast), middle - 8, xOf(row.target.atLeast), middle + 8, '#1f2328', 2),
        );
    }
  }
  const grid = TICKS.filter((tick) => tick >= least && tick <= most).flatMap((tick) => [
    line(xOf(tick), TOP, xOf(tick), y + 8, tick === 1 ? '#8c959f' : '#e6e9ed'),
    ...[TOP - 6, y + 24].map((labelY) =>
      text(xOf(tick), labelY, `${tick}x`, 'text-anchor="middle" fill="#59636e"'),
    ),
  ]);

  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + 40}" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(16, 28, 'Throughput as a multiple of the peer’s', 'font-size="17" font-weight="bold"'),
    text(
      16,
      48,
      'Log scale. The bar is the median round, the thin line runs from the worst to the best, and the upright mark is the target.',
      'fill="#59636e"',
    ),
    ...grid,
    ...marks,
    '</svg>\n',
  ].join('\n');
}
