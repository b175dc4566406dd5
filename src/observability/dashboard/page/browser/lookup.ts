// Looks up a client, keeps its report fresh, and resets or blocks it.
import type { BudgetView, ClientReport } from '../../views.js';
import { act, confirmFirst, tell } from './actions.js';
import { button, byId, h, inputById, keyed } from './dom.js';
import { isKeptIn, show, steadily } from './render.js';
import { call } from './server.js';
import { dotted, duration, number, parseSeconds, termsOf } from './words.js';

interface Query {
  readonly client: string;
  readonly asKey?: boolean;
}

/** The client whose report is shown. */
let shown: Query | undefined;
/** Counts the calls that answer with a report, so that a slow answer cannot replace a newer one. */
let latestCall = 0;

async function lookUp(query: Query): Promise<void> {
  const thisCall = ++latestCall;
  shown = undefined;
  byId('report').hidden = true;
  tell('Looking up…', 'pending');
  try {
    const report = await call<ClientReport>('lookup', query);
    if (thisCall !== latestCall) return;
    shown = query;
    tell('');
    showReport(report, query);
  } catch (error) {
    if (thisCall === latestCall) tell((error as Error).message, 'bad');
  }
}

export async function refreshReport(): Promise<void> {
  const query = shown;
  if (!query) return;
  const thisCall = ++latestCall;
  const answer = await call<ClientReport>('lookup', query).catch((error: Error) => error);
  if (thisCall !== latestCall) return;
  steadily(() => {
    if (!(answer instanceof Error)) return showReport(answer, query);
    byId('report').classList.add('stale');
    show('report-trouble', `This report is not live. ${answer.message}`);
  });
}

async function change(path: string, query: Query, terms: object): Promise<ClientReport> {
  const report = await call<ClientReport>(path, { ...query, ...terms });
  if (shown === query) {
    latestCall++;
    showReport(report, query);
  }
  return report;
}

function reset(query: Query, budget?: BudgetView): Promise<void> {
  return act('Resetting…', async () => {
    await change('reset', query, { budget: budget?.id });
    return `Reset ${budget?.policy ?? 'every policy'}.`;
  });
}

function block(query: Query, budget?: BudgetView): Promise<void> {
  return act('Blocking…', async () => {
    const seconds = Number(inputById('seconds').value) || parseSeconds(inputById('length').value);
    await change('block', query, { budget: budget?.id, seconds });
    return `Blocked under ${budget?.policy ?? 'every policy'} for ${duration(seconds * 1000)}.`;
  });
}

function standing({ maxRequests, remaining, spent, retryAfterMs, terms }: BudgetView): HTMLElement {
  const refusal = terms.includes('shadow') ? 'Would be refused for' : 'Refused for';
  const isKnown = remaining !== null && maxRequests !== null;
  const unknown = spent === null ? 'Depends on the request' : `${number(spent)} spent`;
  return h(
    'div',
    isKnown ? `${number(remaining)} of ${number(maxRequests)} left ` : retryAfterMs === 0 && unknown,
    retryAfterMs > 0 && h('strong.bad', `${refusal} ${duration(retryAfterMs)}`),
    isKnown && Object.assign(h('meter'), { max: maxRequests, value: remaining }),
  );
}

function showReport({ client, exempt, degraded, budgets }: ClientReport, query: Query): void {
  const used: HTMLElement[] = [];
  const unused: HTMLElement[] = [];
  for (const budget of budgets) {
    const row = keyed(
      [client, budget.id],
      h(
        'li',
        h('div', h('b', dotted(budget.policy, budget.route)), h('small', termsOf(budget))),
        standing(budget),
        h(
          'span.actions',
          button('', 'Reset', () => reset(query, budget)),
          button('.danger', 'Block', () => block(query, budget)),
        ),
      ),
    );
    const isUsed = isKeptIn('used', row) || (budget.spent !== 0 && !isKeptIn('unused', row));
    (isUsed ? used : unused).push(row);
  }

  const about = dotted(
    client.startsWith('key:') ? 'A key, shown as its fingerprint' : 'An address',
    exempt && 'exempt, so no limit or block applies',
    degraded && 'the store did not answer, so these figures are from this process alone',
  );
  show('subject', h('code', client), h('small', about));
  show(
    'all-actions',
    button('', 'Reset all', () =>
      confirmFirst(
        `Reset every budget of ${client}?`,
        'What it has spent is forgotten, and its blocks end.',
        () => reset(query),
      ),
    ),
    button('.danger', 'Block all', () =>
      confirmFirst(`Block ${client} under every policy?`, 'It is refused until the block ends.', () =>
        block(query),
      ),
    ),
  );
  show('used', ...used);
  show('unused', ...unused);
  show('unused-title', `Untouched budgets: ${unused.length}`);
  show('report-trouble');
  byId('report').classList.remove('stale');
  byId('report').hidden = false;
}

/** A client's label, which looks it up when clicked. */
export function clientButton(client: string): HTMLElement {
  return button('.client', client, async () => {
    inputById('client').value = client;
    inputById('as-key').checked = false;
    await lookUp({ client });
    byId('subject').focus({ preventScroll: true });
    byId('lookup').scrollIntoView({ block: 'nearest' });
  });
}

byId('query').onsubmit = (event) => {
  event.preventDefault();
  void lookUp({ client: inputById('client').value, asKey: inputById('as-key').checked });
};

byId('seconds').onchange = () => (byId('length').hidden = inputById('seconds').value !== '');
