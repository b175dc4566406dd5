import type { CheckOutcome, PolicySeries, Series } from '../../views.js';
import { h, keyed } from './dom.js';
import { dotted, number, sum } from './words.js';

/** The outcomes and their labels, in the order in which a bar stacks them from the bottom up. */
const OUTCOMES: readonly (readonly [name: CheckOutcome, words: string])[] = [
  ['allowed', 'allowed'],
  ['shadowRefused', 'shadow-refused'],
  ['refused', 'refused'],
  ['unavailable', 'unavailable'],
];

export const totalOf = (series: Series): number => sum(OUTCOMES.map(([name]) => sum(series[name])));

/** Draws a policy's last hour as a chart, with one stacked bar for each minute. */
export function chart(series: PolicySeries, nowMs: number): HTMLElement {
  const outcomes = OUTCOMES.filter(
    ([name]) => name === 'allowed' || name === 'refused' || sum(series[name]) > 0,
  );
  const totals = series.allowed.map((_, minute) => sum(outcomes.map(([name]) => series[name][minute])));
  const peak = Math.max(...totals);

  const bars = totals.map((_, minute) => {
    const bar = h('div');
    const time = new Date(nowMs - (totals.length - 1 - minute) * 60_000);
    bar.title = dotted(
      time.toLocaleTimeString([], { timeStyle: 'short' }),
      ...outcomes.map(([name, words]) => `${number(series[name][minute])} ${words}`),
    );
    for (const [name] of outcomes.filter(([name]) => series[name][minute] > 0))
      bar.appendChild(h(`i.${name}`)).style.height = `${(100 * series[name][minute]) / peak}%`;
    return bar;
  });

  const legend = outcomes.map(([name, words]) => h(`span.${name}`, `${number(sum(series[name]))} ${words}`));
  const axis = ['1 h ago', `peak ${number(peak)} a minute`, 'now'].map((label) => h('span', label));
  return keyed(
    [series.policy],
    h(
      'article.card',
      h('h3', series.policy),
      h('div.legend', ...legend),
      h('div.bars', ...bars),
      h('small.axis', ...axis),
    ),
  );
}
