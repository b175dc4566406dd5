// Renders the traffic figures: totals, hints, charts and the top clients.
import type { CheckOutcome, ClientView, Crowding, Overview, StoreView } from '../../views.js';
import { chart, totalOf } from './chart.js';
import { type Child, h, keyed } from './dom.js';
import { addressButtons, clientButton } from './client-button.js';
import { show } from './render.js';
import { dotted, duration, number, plural, sum } from './words.js';

const ADVICE: Record<Crowding['kind'], string> = {
  privateAddress:
    'That is a private address. If it is your proxy, all its clients share one budget: have the app’s developers set trustProxy.',
  publicAddress:
    'That may be one heavy client, many behind one NAT, or a CDN that the app takes for a client.',
  key: 'That may be one heavy client, an attack on one account, or many clients that the app gives the same key.',
};

export function showOverview(overview: Overview): void {
  const { nowMs, policies, refused, nearLimit } = overview;
  const idle = policies.filter((policy) => totalOf(policy) === 0);
  const left = ({ remaining, limit }: ClientView): string =>
    `${number(remaining)} of ${number(limit ?? Infinity)} left`;

  show('coverage', coverage(overview));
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

function coverage({ process, processes: { running, stopped }, sharing, store }: Overview): string {
  if (!store.shared)
    return `The last hour in this process (${process}). No store is shared, so changes apply to it alone.`;
  if (sharing === 'off')
    return `The last hour in this process (${process}) alone. Look-ups and changes act on the shared store.`;
  const others = stopped > 0 ? `, and ${number(stopped)} that stopped reporting` : '';
  return `The last hour in ${plural(running, 'process', 'processes')}${others}. This is ${process}.`;
}

function tile(tone: string, title: string, value: string, detail: string): HTMLElement {
  return h(`div.card${tone}`, h('small', title), h('strong', value), h('small', detail));
}

function storeTile(
  { shared, up, latency, outage, budgetsInMemory, pendingBudgets, maxKeys }: StoreView,
  nowMs: number,
): HTMLElement {
  if (!shared) return tile('', 'Store', 'Memory', `${number(budgetsInMemory)} of ${number(maxKeys)} budgets`);
  const pending = pendingBudgets > 0 && `${plural(pendingBudgets, 'budget')} still to be saved`;
  if (!up)
    return tile(
      '.bad',
      'Store',
      'Down',
      dotted(`for ${duration(nowMs - (outage?.startMs ?? nowMs))}`, pending),
    );
  const detail = dotted(
    pending,
    latency && `${number(latency.meanMs)} ms mean, ${number(latency.maxMs)} ms worst`,
    outage && `last outage ${duration(nowMs - (outage.endMs ?? nowMs))} ago`,
  );
  return tile('.good', 'Store', 'Up', detail);
}

function tiles({ requests, manualChecks, store, nowMs }: Overview): Child[] {
  const outcomeTile = (outcome: CheckOutcome, title: string, isBad = false): HTMLElement => {
    const [count, manual] = [sum(requests[outcome]), sum(manualChecks[outcome])];
    const share = `${number((100 * count) / (totalOf(requests) || 1))}% of requests`;
    const detail = dotted(share, manual > 0 && `manual checks: ${number(manual)}`);
    return keyed([outcome], tile(isBad && count + manual > 0 ? '.bad' : '', title, number(count), detail));
  };
  return [
    outcomeTile('allowed', 'Allowed'),
    outcomeTile('refused', 'Refused', true),
    outcomeTile('shadowRefused', 'Shadow-refused'),
    sum([...requests.unavailable, ...manualChecks.unavailable]) > 0 &&
      outcomeTile('unavailable', 'Unavailable (503)', true),
    storeTile(store, nowMs),
  ];
}

function hints({ enabled, store, sharing, degraded, shed, crowded }: Overview): Child[] {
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
    !enabled && h('p.notice', 'The limiter is switched off, so every request is admitted.'),
    !store.up &&
      h(
        'p.notice.bad',
        h('b', 'The store is down. '),
        'Until it is back, each process counts for itself, unless a policy admits or refuses all in an outage. ',
        h('small', store.outage?.cause),
      ),
    sharing === 'failing' &&
      h('p.notice', 'The figures of other processes cannot be read, so they are out of date or missing.'),
    degraded > 0 &&
      h(
        'p.notice',
        `${plural(degraded, 'check')} in the last hour went without the store`,
        shed > 0 && `, ${number(Math.min(shed, degraded))} because it was overloaded`,
        '.',
      ),
    ...[...new Set(crowded.map(({ client }) => client))].map(crowding),
  ];
}

function clientRow(view: ClientView, note: string | false, nowMs: number): HTMLElement {
  const { client, policy, route = 'manual check', count, atMs, addresses } = view;
  const minutesAgo = Math.floor((nowMs - atMs) / 60_000);
  const detail = dotted(
    policy,
    route !== policy && route,
    note,
    minutesAgo < 1 ? 'in the last minute' : `${minutesAgo} min ago`,
  );
  return keyed(
    [client, policy],
    h(
      'li',
      h(
        'div',
        clientButton(client),
        h('small', detail),
        addresses.length > 0 && h('small', 'Most often from ', ...addressButtons(addresses)),
      ),
      h('strong', number(count)),
    ),
  );
}
