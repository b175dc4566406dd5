// The main table as an SVG: for each row, a dot and a spread for each strategy, and a mark at the target.
import { STRATEGY_TITLES } from './tables.mjs';

const WIDTH = 880;
const [PLOT_LEFT, PLOT_RIGHT] = [260, 850];
const [TOP, LINE, LANE] = [92, 28, 7];
const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100];
const COLOURS = { fixedWindow: '#0969da', slidingWindow: '#bf5b04', tokenBucket: '#1a7f64' };
const [INK, MUTED, FAINT] = ['#1f2328', '#59636e', '#e6e9ed'];

const escaped = (text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
const text = (x, y, content, attributes = '') =>
  `<text x="${x}" y="${y}" ${attributes}>${escaped(content)}</text>`;
const line = (x1, y1, x2, y2, stroke, width = 1) =>
  `<path d="M${x1} ${y1}L${x2} ${y2}" stroke="${stroke}" stroke-width="${width}"/>`;
const dot = (x, y, fill) => `<circle cx="${x}" cy="${y}" r="3.5" fill="${fill}"/>`;
const targetMark = (x, y) => line(x, y - 10, x, y + 10, INK, 2);

function legend(y) {
  const xOf = (index) => 20 + 130 * index;
  const strategies = Object.entries(STRATEGY_TITLES).flatMap(([strategy, title], index) => [
    dot(xOf(index), y, COLOURS[strategy]),
    text(xOf(index) + 10, y + 4, title),
  ]);
  return [
    ...strategies,
    targetMark(xOf(3), y),
    text(xOf(3) + 10, y + 4, 'Target'),
    text(PLOT_RIGHT, y + 4, 'Dot: median round. Line: worst to best.', `text-anchor="end" fill="${MUTED}"`),
  ];
}

export function drawChart(rows) {
  const values = rows.flatMap(({ figures, target }) => [
    ...Object.values(figures).flatMap(({ low, high }) => [low, high]),
    target?.atLeast ?? 1,
  ]);
  const [least, most] = [Math.min(0.5, ...values), Math.max(2, ...values)];
  const xOf = (ratio) =>
    Math.round(PLOT_LEFT + ((PLOT_RIGHT - PLOT_LEFT) * Math.log(ratio / least)) / Math.log(most / least));
  const bottom = TOP + LINE * rows.length;

  const stripes = rows.map((_, index) =>
    index % 2 ? '' : `<rect y="${TOP + LINE * index}" width="100%" height="${LINE}" fill="#f6f8fa"/>`,
  );
  const grid = TICKS.filter((tick) => tick >= least && tick <= most).flatMap((tick) => [
    line(xOf(tick), TOP, xOf(tick), bottom, tick === 1 ? MUTED : FAINT),
    ...[TOP - 8, bottom + 18].map((y) =>
      text(xOf(tick), y, `${tick}x`, `text-anchor="middle" fill="${MUTED}"`),
    ),
  ]);
  const marks = rows.flatMap(({ label, figures, target }, index) => {
    const middle = TOP + LINE * (index + 0.5);
    const lanes = Object.entries(figures).flatMap(([strategy, { median, low, high }], lane) => {
      const y = middle + LANE * (lane - 1);
      return [line(xOf(low), y, xOf(high), y, COLOURS[strategy]), dot(xOf(median), y, COLOURS[strategy])];
    });
    const title = text(16, middle + 4, label.replaceAll('`', ''));
    return [title, target ? targetMark(xOf(target.atLeast), middle) : '', ...lanes];
  });

  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 32}" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="${INK}">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(16, 28, 'Checks a second, as a multiple of the faster peer’s', 'font-size="17" font-weight="bold"'),
    ...legend(52),
    text(16, TOP - 8, 'Store, checks in flight', `fill="${MUTED}"`),
    ...stripes,
    ...grid,
    ...marks,
    '</svg>\n',
  ]
    .filter(Boolean)
    .join('\n');
}
