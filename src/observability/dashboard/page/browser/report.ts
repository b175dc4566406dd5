// How one client stands under each limit.
import type { BudgetView, ClientReport } from '../../views.js';
import { act, confirmFirst } from './actions.js';
import { block, lift } from './blocks.js';
import { addressButtons } from './client-button.js';
import { button, byId, h, keyed } from './dom.js';
import { describeOverride, editOverride, removeOverride } from './overrides.js';
import { isKeptIn, show } from './render.js';
import { call, type Subject } from './server.js';
import { dotted, duration, number, termsOf } from './words.js';

export function showReport(report: ClientReport, subject: Subject): void {
  const { client, exempt, degraded, partial, budgets, addresses } = report;
  const used: HTMLElement[] = [];
  const unused: HTMLElement[] = [];
  for (const budget of budgets) {
    const row = keyed([client, budget.id], budgetRow(budget, report, subject));
    const isTouched = budget.spent !== 0 || budget.blockedForMs > 0 || !!budget.override?.client;
    (isKeptIn('used', row) || (isTouched && !isKeptIn('unused', row)) ? used : unused).push(row);
  }

  const about = dotted(
    client.startsWith('key:')
      ? 'A key, shown as its fingerprint'
      : client.includes('/')
        ? 'Every address in this prefix'
        : 'An address',
    exempt && 'exempt, so no limit or block applies',
    partial && 'type the key itself to reach budgets that are not listed',
    degraded && 'the store did not answer, so these figures are from this process alone',
  );
  const resetAll = (): void =>
    confirmFirst(
      `Reset every budget of ${client}?`,
      'What it has spent is forgotten, and its blocks end.',
      () => reset(subject),
    );
  const advice = '. Blocking the key shuts out its owner. If these are someone else, block them instead.';

  show('subject', h('code', client), h('small', about));
  show(
    'all-actions',
    button('', 'Reset all', resetAll),
    button('.danger', 'Block all', () => block(subject, client)),
  );
  show(
    'sources',
    ...(addresses.length > 0
      ? ['Its refused requests most often came from ', ...addressButtons(addresses), advice]
      : []),
  );
  show('used', ...used);
  show('unused', ...unused);
  show('unused-title', `Untouched budgets: ${unused.length}`);
  show('report-trouble');
  byId('report').classList.remove('stale');
  byId('report').hidden = false;
}

function budgetRow(budget: BudgetView, { client }: ClientReport, subject: Subject): HTMLElement {
  const { policy, route, override, blockedForMs, isOverridable } = budget;
  return h(
    'li',
    h(
      'div',
      h('b', dotted(policy, route)),
      h('small', termsOf(budget)),
      override &&
        h(
          'small',
          `Overridden for ${override.client ? 'this client' : 'everyone'}: ${describeOverride(override)}`,
        ),
    ),
    standing(budget),
    // Buttons that come and go are first, so that the others keep their places at the right.
    h(
      'span.actions',
      blockedForMs > 0 && button('', 'Lift', () => lift(subject, budget)),
      !!override?.client && button('', 'Remove override', () => removeOverride(policy, subject)),
      isOverridable && button('', 'Override', () => editOverride({ subject, client, policy })),
      button('', 'Reset', () => reset(subject, budget)),
      button('.danger', 'Block', () => block(subject, client, budget)),
    ),
  );
}

function standing(budget: BudgetView): HTMLElement {
  const { strategy, maxRequests, remaining, spent, retryAfterMs, blockedForMs, terms } = budget;
  const isKnown = remaining !== null && maxRequests !== null;
  const usage =
    spent === null
      ? retryAfterMs === 0 && 'Depends on the request'
      : `${number(spent)} ${strategy === 'concurrency' ? 'in progress' : 'spent'} `;
  // No time can be given for work to end, or for a maximum of nothing.
  const hasEnd = blockedForMs > 0 || (strategy !== 'concurrency' && maxRequests !== 0);
  const verb = terms.includes('shadow') ? 'Would be refused' : blockedForMs > 0 ? 'Blocked' : 'Refused';
  return h(
    'div',
    isKnown ? `${number(remaining)} of ${number(maxRequests)} left ` : usage,
    retryAfterMs > 0 && h('strong.bad', verb, hasEnd && ` for ${duration(blockedForMs || retryAfterMs)}`),
    blockedForMs > 0 && budget.blockObstacle && !budget.isKeylessOnly && h('small', 'That stops no request.'),
    isKnown && Object.assign(h('meter'), { max: maxRequests, value: remaining }),
    isKnown && !!spent && spent + remaining !== maxRequests && h('small', usage),
  );
}

function reset(subject: Subject, budget?: BudgetView): Promise<void> {
  return act('Resetting…', async () => {
    const { partial } = await call<ClientReport>('reset', { ...subject, budget: budget?.id });
    return `Reset ${budget?.policy ?? (partial ? 'the budgets that are listed' : 'every policy')}.`;
  });
}
