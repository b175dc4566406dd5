/** Draws a policy's last hour as stacked bars. */
export const CHART_SCRIPT = String.raw`
const SERIES = Object.entries({ allowed: 'allowed', shadowRefused: 'shadow-refused', refused: 'refused' });

const totalOf = (policy) => sum(SERIES.map(([name]) => sum(policy[name])));

function chart(policy, nowMs) {
  const totals = policy.allowed.map((_, minute) => sum(SERIES.map(([name]) => policy[name][minute])));
  const peak = Math.max(...totals);

  const bars = totals.map((_, minute) => {
    const bar = h('div');
    const time = new Date(nowMs - (totals.length - 1 - minute) * 60000);
    bar.title = dotted(
      time.toLocaleTimeString([], { timeStyle: 'short' }),
      ...SERIES.map(([name, words]) => number(policy[name][minute]) + ' ' + words),
    );
    for (const [name] of SERIES.filter(([name]) => policy[name][minute] > 0)) {
      bar.appendChild(h('i.' + name)).style.height = (100 * policy[name][minute]) / peak + '%';
    }
    return bar;
  });

  const legend = SERIES.filter(([name]) => name !== 'shadowRefused' || sum(policy[name]) > 0).map(
    ([name, words]) => h('span.' + name, number(sum(policy[name])) + ' ' + words),
  );
  return h(
    'article.card',
    h('h3', policy.policy),
    h('div.legend', ...legend),
    h('div.bars', ...bars),
    h('small.axis', h('span', '1 h ago'), h('span', 'peak ' + number(peak) + ' a minute'), h('span', 'now')),
  );
}
`;
