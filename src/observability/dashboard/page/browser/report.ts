// Renders a client's report, which shows its budget under each limit.
import { TRAITS } from '../../../../core/strategy.js';
import type { BudgetView, ClientReport, RefusalView } from '../../views.js';
import { runChange, confirmFirst } from './actions.js';
import { block, lift } from './blocks.js';
import { addressButtons } from './client-button.js';
import { button, byId, h, keyed } from './dom.js';
import { describeOverride, editOverride, removeOverride } from './overrides.js';
import { isKeptIn, show } from './render.js';
import { call, type Subject } from './server.js';
import { dotted, duration, listed, moment, number, plural, termsOf } from './words.js';

/** Resetting a budget whose window is at least this long asks for confirmation, because it gives back so much. */
const LONG_WINDOW_SECONDS = 3600;

export function showReport(report: ClientReport, subject: Subject): void {
  const { client, exempt, degraded, partial, budgets, addresses, unreached, refusals } = report;
  const used: HTMLElement[] = [];
  const unused: HTMLElement[] = [];
  for (const budget of budgets) {
    const row = keyed([budget.id], budgetRow(budget, report, subject));
    const isTouched = budget.spent !== 0 || budget.retryAfterMs > 0 || !!budget.override?.client;
    (isKeptIn('used', row) || (isTouched && !isKeptIn('unused', row)) ? used : unused).push(row);
  }

  const about = dotted(
    describeClient(report),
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
  byId('used').dataset.empty =
    report.kind === 'key'
      ? 'Nothing is spent under this key. Policies may count its owner by another.'
      : 'Nothing is spent.';
  show('unused-title', `Untouched budgets: ${unused.length}`);
  show(
    'unreached',
    unreached.length > 0 &&
      `Not shown, because it takes another key, an address or a request to find them: ${listed(unreached)}.`,
  );
  show('refusals', ...refusals.map(refusalRow));
  show('report-trouble');
  byId('report').classList.remove('stale');
  byId('report').hidden = false;
}

function describeClient({ client, kind }: ClientReport): string {
  if (kind === 'customer') return 'A customer that the app found';
  if (kind === 'key') return client.startsWith('key:') ? 'A key, shown as its fingerprint' : 'A key';
  return client.includes('/') ? 'Every address in this prefix' : 'An address';
}

function budgetRow(budget: BudgetView, report: ClientReport, subject: Subject): HTMLElement {
  const { client, policy, route, override, blockedForMs, isOverridable } = budget;
  const own = override?.client ? override : undefined;
  return h(
    'li',
    h(
      'div',
      h('b', dotted(policy, route)),
      h('small', termsOf(budget)),
      client !== report.client && !budget.isUnseen && h('small', 'Counted as ', h('code', client)),
      override &&
        h(
          'small',
          `Overridden for ${override.client ? 'this client' : 'everyone'}: ${describeOverride(override)}`,
        ),
    ),
    standing(budget, report),
    // The optional buttons come first. The row is aligned right, so the other buttons do not move when they appear.
    h(
      'span.actions',
      blockedForMs > 0 && button('', 'Lift', () => lift(subject, budget)),
      own && button('', 'Remove override', () => removeOverride(own)),
      isOverridable &&
        button('.harmless', 'Override', () => editOverride({ subject, client, policy, override: own })),
      button('', 'Reset', () => resetOne(subject, budget)),
      button('.danger', 'Block', () => block(subject, client, budget)),
    ),
  );
}

function standing(budget: BudgetView, { kind }: ClientReport): HTMLElement {
  const { strategy, maxRequests, remaining, spent, resetAtMs, blockedForMs, isUnseen, shortfall } = budget;
  const isKnown = remaining !== null && maxRequests !== null && !isUnseen;
  const usage =
    spent === null
      ? budget.retryAfterMs === 0 && 'Depends on the request'
      : isUnseen
        ? `Nothing under this ${kind === 'address' ? 'address' : 'key'} `
        : `${number(spent)} ${TRAITS[strategy].holdsPlaces ? 'in progress' : 'spent'} `;
  const where = shortfall?.routes.length ? ` to ${listed(shortfall.routes)}` : '';
  return h(
    'div',
    isKnown ? `${number(remaining)} of ${number(maxRequests)} left ` : usage,
    verdict(budget),
    shortfall && h('small', `A call${where} needs ${number(shortfall.cost)}, which is more than is left.`),
    blockedForMs > 0 && budget.blockObstacle && !budget.isKeylessOnly && h('small', 'That stops no request.'),
    isKnown && Object.assign(h('meter'), { max: maxRequests, value: remaining }),
    h(
      'small',
      dotted(
        isKnown && !!spent && usage && usage.trim(),
        TRAITS[strategy].resetsAtWindowEnd && resetAtMs !== null && `renews ${moment(resetAtMs)}`,
        budget.isMaximumRemembered && 'the maximum is that of its last request',
      ),
    ),
  );
}

function verdict({
  strategy,
  maxRequests,
  retryAfterMs,
  blockedForMs,
  shortfall,
  terms,
}: BudgetView): HTMLElement | false {
  const isShadow = terms.includes('shadow');
  if (retryAfterMs === 0)
    return !!shortfall && h('strong.bad', isShadow ? 'Some calls would be refused' : 'Some calls refused');
  // Show a waiting time only if there is one. A concurrency limit cannot tell when work will end, and a cost above the
  // maximum never fits.
  const hasEnd =
    blockedForMs > 0 ||
    (!TRAITS[strategy].holdsPlaces && (maxRequests ?? Infinity) >= (shortfall?.cost ?? 1));
  const verb = isShadow ? 'Would be refused' : blockedForMs > 0 ? 'Blocked' : 'Refused';
  return h('strong.bad', verb, hasEnd && ` for ${duration(blockedForMs || retryAfterMs)}`);
}

function refusalRow({
  policy,
  route = 'manual check',
  outcome,
  atMs,
  count,
  isBlock,
  cost,
  remaining,
  limit,
}: RefusalView): HTMLElement {
  const why =
    outcome === 'unavailable'
      ? 'The store could not be asked'
      : isBlock
        ? 'Blocked'
        : `Needed ${number(cost)}, and had ${number(remaining)} of ${number(limit ?? Infinity)}`;
  return h(
    'li',
    h('div', h('b', policy), h('small', route)),
    h(
      'div',
      dotted(why, outcome === 'shadowRefused' && 'in shadow, so it was let in'),
      h('small', dotted(moment(atMs), count > 1 && `the last of ${plural(count, 'refusal')}`)),
    ),
  );
}

function resetOne(subject: Subject, budget: BudgetView): void {
  const { client, policy, period, windowSeconds, strategy, spent } = budget;
  if (!period && (TRAITS[strategy].holdsPlaces || windowSeconds! < LONG_WINDOW_SECONDS))
    return void reset(subject, budget);
  confirmFirst(
    `Reset ${policy} for ${client}?`,
    `What it has spent${spent ? ` (${number(spent)})` : ''} is forgotten, and any block ends. That cannot be undone.`,
    () => reset(subject, budget),
  );
}

function reset(subject: Subject, budget?: BudgetView): Promise<void> {
  return runChange('Resetting…', async () => {
    const { unreached, warning } = await call<ClientReport>('reset', { ...subject, budget: budget?.id });
    const all = unreached.length > 0 ? 'the budgets that are listed' : 'every policy';
    return { message: `Reset ${budget?.policy ?? all}.`, warning };
  });
}
