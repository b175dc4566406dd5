// The traffic figures: totals, hints, charts and the top clients.
import type { ClientView, Crowding, Overview, StoreView } from '../../views.js';
import { chart, totalOf } from './chart.js';
import { type Child, h, keyed } from './dom.js';
import { clientButton } from './lookup.js';
import { show } from './render.js';
import { dotted, duration, number, sum } from './words.js';

const ADVICE: Record<Crowding['kind'], string> = {
  privateAddress:
    'That is a private address. If it is your proxy, all its clients share one budget: set trustProxy.',
  publicAddress:
    'That may be one heavy client, many behind one NAT, or a CDN that trustProxy does not cover.',
  key: 'That may be one heavy client, or a keyFunction that gives many clients the same key.',
};

export function showOverview(overview: Overview): void {
  const { nowMs, policies, refused, nearLimit, store } = overview;
  const idle = policies.filter((policy) => totalOf(policy) === 0);
  const left = ({ remaining, limit }: ClientView): string => `${number(remaining)} of ${number(limit)} left`;

  show('process', ` (${overview.process})`);
  if (!store.shared) show('reach', 'So are look-ups, resets and blocks: no store is shared.');
  show('idle', idle.length > 0 && `No traffic: ${idle.map(({ policy }) => policy).join(', ')}`);
  show('tiles', ...tiles(overview));
  show('hints', ...hints(overview));
  show(
    'charts',
    ...policies.filter((policy) => !idle.includes(policy)).map((policy) => chart(policy, nowMs)),
  );
  show('refused', ...refused.map((row) => clientRow(row, row.shadow && 'in shadow', nowMs)));
  show('near', ...nearLimit.map((row) => clientRow(row, left(row), nowMs)));
}

function tile(tone: string, title: string, value: string, detail: string): HTMLElement {
  return h(`div.card${tone}`, h('small', title), h('strong', value), h('small', detail));
}

function storeTile(
  { shared, up, latency, outage, budgetsInMemory, maxKeys }: StoreView,
  nowMs: number,
): HTMLElement {
  if (!shared) return tile('', 'Store', 'Memory', `${number(budgetsInMemory)} of ${number(maxKeys)} budgets`);
  if (!up) return tile('.bad', 'Store', 'Down', `for ${duration(nowMs - (outage?.startMs ?? nowMs))}`);
  const detail = dotted(
    latency && `${number(latency.meanMs)} ms mean, ${number(latency.maxMs)} ms worst`,
    outage && `last outage ${duration(nowMs - (outage.endMs ?? nowMs))} ago`,
  );
  return tile('.good', 'Store', 'Up', detail);
}

function tiles({ policies, store, nowMs }: Overview): HTMLElement[] {
  const [allowed, shadow, refused] = (['allowed', 'shadowRefused', 'refused'] as const).map((name) =>
    sum(policies.map((policy) => sum(policy[name]))),
  );
  const share = (count: number): string =>
    `${number((100 * count) / (allowed + shadow + refused || 1))}% of decisions`;
  return [
    tile('', 'Allowed', number(allowed), share(allowed)),
    tile(refused > 0 ? '.bad' : '', 'Refused', number(refused), share(refused)),
    tile('', 'Shadow-refused', number(shadow), share(shadow)),
    storeTile(store, nowMs),
  ];
}

function hints({ enabled, store, crowded }: Overview): Child[] {
  const crowding = (client: string): HTMLElement => {
    const budgets = crowded.filter((budget) => budget.client === client);
    const shares = budgets.map(({ policy, share }) => `${Math.floor(share * 100)}% under ${policy}`);
    const words = ` made ${shares.join(', ')}. ${ADVICE[budgets[0].kind]}`;
    return keyed(
      [client],
      h(
        'p.notice',
        h('b', 'Most traffic falls in one budget. '),
        'Of the recent requests, ',
        clientButton(client),
        words,
      ),
    );
  };
  return [
    !enabled && h('p.notice', 'The limiter is off (enabled: false), so every request is admitted.'),
    !store.up &&
      h('p.notice.bad', h('b', 'The store is down, and onStoreError decides: '), store.outage?.cause),
    ...[...new Set(crowded.map(({ client }) => client))].map(crowding),
  ];
}

function clientRow(view: ClientView, note: string | false, nowMs: number): HTMLElement {
  const { client, policy, route = 'manual check', count, atMs } = view;
  const minutesAgo = Math.floor((nowMs - atMs) / 60_000);
  const detail = dotted(
    policy,
    route !== policy && route,
    note,
    minutesAgo < 1 ? 'in the last minute' : `${minutesAgo} min ago`,
  );
  return keyed(
    [client, policy],
    h('li', h('div', clientButton(client), h('small', detail)), h('strong', number(count))),
  );
}
