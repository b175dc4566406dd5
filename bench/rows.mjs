// A row is one figure: { label, unit, median, low, high, detail?, target?: { atLeast | atMost }, against? }.
import { TITLES } from './contestants.mjs';

export function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

const rounded = (number) => Number(number.toPrecision(3));
const shown = (number) => rounded(number).toLocaleString('en', { maximumSignificantDigits: 3 });

export function row(label, samples, unit, target) {
  const [middle, low, high] = [median(samples), Math.min(...samples), Math.max(...samples)].map(rounded);
  return { label, unit, median: middle, low, high, target };
}

/** The ratio of two series, taken round by round. */
export function ratioRow(label, ours, theirs, unit, target) {
  const ratios = ours.map((value, round) => value / theirs[round]);
  return {
    ...row(label, ratios, 'x', target),
    detail: `${shown(median(ours))} vs ${shown(median(theirs))} ${unit}`,
  };
}

const series = (samples, field) => samples.map((sample) => sample[field]);

/** Our throughput over another's, from the samples of a race. These rows make the chart. */
export function speedRow(samples, ours, theirs, atLeast) {
  const [a, b] = [ours, theirs].map((name) => series(samples[name], 'perSecond'));
  const label = `${TITLES[ours]} / ${TITLES[theirs]}`;
  return { ...ratioRow(label, a, b, 'a second', atLeast && { atLeast }), against: theirs };
}

export function latencyRow(samples, ours, theirs, atMost) {
  const [a, b] = [ours, theirs].map((name) => series(samples[name], 'p99Ms'));
  return ratioRow(`p99 latency, ${TITLES[ours]} / ${TITLES[theirs]}`, a, b, 'ms', atMost && { atMost });
}

/** Time per check of a large subject over that of a small one. */
export function growthRow(label, large, small, atMost) {
  const [a, b] = [large, small].map((samples) => samples.map(({ perSecond }) => 1e6 / perSecond));
  return ratioRow(label, a, b, 'µs', { atMost });
}

export function isMet({ median, target }) {
  return median >= (target.atLeast ?? -Infinity) && median <= (target.atMost ?? Infinity);
}

/** A row's figures as text. */
export function cellsOf(row) {
  const { label, unit, median, low, high, target, detail = '' } = row;
  const withUnit = (number) => shown(number) + (unit === 'x' || unit === '%' ? unit : ` ${unit}`);
  return {
    label,
    value: withUnit(median),
    spread: low === high ? '' : `${shown(low)} to ${shown(high)}`,
    target: target ? `${'atLeast' in target ? '≥' : '≤'} ${withUnit(target.atLeast ?? target.atMost)}` : '',
    verdict: target ? (isMet(row) ? 'met' : 'missed') : '',
    detail,
  };
}

export function describeRow(row, { judged }) {
  const { label, value, spread, target, verdict, detail } = cellsOf(row);
  const goal = `${target} ${judged ? verdict : ''}`;
  return `${label.padEnd(60)}${value.padStart(10)}  ${spread.padEnd(17)}${goal.padEnd(20)}${detail}`.trimEnd();
}
