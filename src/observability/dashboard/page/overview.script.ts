/** Polls for the traffic figures, and shows them. */
export const OVERVIEW_SCRIPT = String.raw`
const POLL_MS = 2000;

const ADVICE = {
  privateAddress: 'That is a private address. If it is your proxy, all its clients share one budget: set trustProxy.',
  publicAddress: 'That may be one heavy client, many behind one NAT, or a CDN that trustProxy does not cover.',
  key: 'That may be one heavy client, or a keyFunction that gives many clients the same key.',
};

function tile(tone, title, value, detail) {
  return h('div.card' + tone, h('small', title), h('strong', value), h('small', detail));
}

function storeTile({ shared, up, latency, outage, budgetsInMemory, maxKeys }, nowMs) {
  if (!shared) return tile('', 'Store', 'Memory', number(budgetsInMemory) + ' of ' + number(maxKeys) + ' budgets');
  if (!up) return tile('.bad', 'Store', 'Down', 'for ' + duration(nowMs - outage.startMs));
  const detail = dotted(
    latency && number(latency.meanMs) + ' ms mean, ' + number(latency.maxMs) + ' ms worst',
    outage && 'last outage ' + duration(nowMs - outage.endMs) + ' ago',
  );
  return tile('.good', 'Store', 'Up', detail);
}

function tiles({ policies, store, nowMs }) {
  const [allowed, shadow, refused] = SERIES.map(([name]) => sum(policies.map((policy) => sum(policy[name]))));
  const share = (count) => number((100 * count) / (allowed + shadow + refused || 1)) + '% of decisions';
  return [
    tile('', 'Allowed', number(allowed), share(allowed)),
    tile(refused > 0 ? '.bad' : '', 'Refused', number(refused), share(refused)),
    tile('', 'Shadow-refused', number(shadow), share(shadow)),
    storeTile(store, nowMs),
  ];
}

function hints({ enabled, store, crowded }) {
  const crowding = (client) => {
    const budgets = crowded.filter((budget) => budget.client === client);
    const shares = budgets.map(({ policy, share }) => Math.floor(share * 100) + '% under ' + policy);
    return h(
      'p.notice',
      h('b', 'Most traffic falls in one budget. '),
      'Of the recent requests, ',
      clientButton(client),
      ' made ' + shares.join(', ') + '. ' + ADVICE[budgets[0].kind],
    );
  };
  return [
    !enabled && h('p.notice', 'The limiter is off (enabled: false), so every request is admitted.'),
    !store.up && h('p.notice.bad', h('b', 'The store is down, and onStoreError decides: '), store.outage.cause),
    ...[...new Set(crowded.map(({ client }) => client))].map(crowding),
  ].filter(Boolean);
}

function clientRow({ client, policy, route = 'manual check', count, atMs }, note, nowMs) {
  const when = nowMs - atMs < 60000 ? 'in the last minute' : duration(nowMs - atMs) + ' ago';
  const detail = dotted(policy, route !== policy && route, note, when);
  return h('li', h('div', clientButton(client), h('small', detail)), h('strong', number(count)));
}

function showOverview(overview) {
  const { nowMs, policies, refused, nearLimit, store } = overview;
  const idle = policies.filter((policy) => totalOf(policy) === 0);
  const left = ({ remaining, limit }) => number(remaining) + ' of ' + number(limit) + ' left';

  byId('process').textContent = ' (' + overview.process + ')';
  if (!store.shared) byId('reach').textContent = 'So are look-ups, resets and blocks: no store is shared.';
  byId('idle').textContent = idle.length ? 'No traffic: ' + idle.map(({ policy }) => policy).join(', ') : '';
  show('tiles', tiles(overview));
  show('hints', hints(overview));
  show('charts', policies.filter((policy) => !idle.includes(policy)).map((policy) => chart(policy, nowMs)));
  show('refused', refused.map((row) => clientRow(row, row.shadow && 'in shadow', nowMs)));
  show('near', nearLimit.map((row) => clientRow(row, left(row), nowMs)));
}

async function poll(hasRoutes) {
  try {
    if (!hasRoutes) showRoutes(await call('routes'));
    hasRoutes = true;
    showOverview(await call('overview'));
    byId('trouble').hidden = true;
  } catch (error) {
    // Failed requests are limited, so asking again after a sign-out would lock the operator out.
    const isFinal = error.status < 500;
    const advice = isFinal ? 'Reload the page.' : 'Trying again.';
    byId('trouble').textContent = 'These figures are not live. ' + advice + ' (' + error.message + ')';
    byId('trouble').hidden = false;
    if (isFinal) return;
  }
  setTimeout(poll, POLL_MS, hasRoutes);
}

poll(false);
`;
