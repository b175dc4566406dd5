// Lists blocks, and makes and lifts them.
import type { BlockedClient, BlockList, BudgetView, ClientReport } from '../../views.js';
import { runChange, confirmFirst, showMessage } from './actions.js';
import { clientButton } from './client-button.js';
import { button, byId, h, inputById, keyed } from './dom.js';
import { show } from './render.js';
import { call, type Subject } from './server.js';
import { duration, listed, parseSeconds } from './words.js';

export function showBlocks({ clients, isComplete, isConfirmed }: BlockList): void {
  show('blocks', ...clients.map(row));
  show(
    'blocks-note',
    !isComplete && 'There may be more blocks than are listed. Look a client up to see its own. ',
    !isConfirmed && 'The store did not answer, so these are as last seen.',
  );
}

function row({ client, blocks }: BlockedClient): HTMLElement {
  const longestMs = Math.max(...blocks.map(({ leftMs }) => leftMs));
  const policies = blocks.map(({ policy, leftMs }) =>
    longestMs - leftMs < 1000 ? policy : `${policy} (${duration(leftMs)})`,
  );
  return keyed(
    [client],
    h(
      'li',
      h('div', clientButton(client), h('small', [...new Set(policies)].join(', '))),
      h('strong', duration(longestMs)),
      h(
        'span.actions',
        button('', 'Lift', () => lift({ client, listed: true })),
      ),
    ),
  );
}

/** Ends a client's block under one budget, or under all. */
export function lift(subject: Subject, budget?: BudgetView): Promise<void> {
  return runChange('Lifting…', async () => {
    const { client, budgets } = await call<ClientReport>('unblock', { ...subject, budget: budget?.id });
    const usedUp = among(budgets, budget).filter(({ retryAfterMs }) => retryAfterMs > 0);
    const warning =
      usedUp.length > 0
        ? `It has too little left under ${policiesOf(usedUp)}: reset that to let it in.`
        : undefined;
    const whom = subject.listed ? subject.client : client;
    return {
      message: `Lifted ${budget ? `the block under ${budget.policy}` : 'every block'} of ${whom}.`,
      warning,
    };
  });
}

/** Blocks a client under one budget, or under all, for the length that is chosen on the page. */
export function block(subject: Subject, client: string, budget?: BudgetView): void {
  let seconds: number;
  try {
    seconds = Number(inputById('seconds').value) || parseSeconds(inputById('length').value);
  } catch (error) {
    return showMessage((error as Error).message, 'bad');
  }
  const run = (): Promise<void> =>
    runChange('Blocking…', async () => {
      const { budgets, warning } = await call<ClientReport>('block', {
        ...subject,
        budget: budget?.id,
        seconds,
      });
      return { message: describeBlock(client, among(budgets, budget), seconds * 1000), warning };
    });
  if (budget) void run();
  else
    confirmFirst(
      `Block ${client} for ${duration(seconds * 1000)}?`,
      'That goes for every policy that counts it.',
      run,
    );
}

function describeBlock(client: string, budgets: readonly BudgetView[], lengthMs: number): string {
  const reached = budgets.filter(({ blockObstacle }) => !blockObstacle);
  const longer = reached.filter(({ blockedForMs }) => blockedForMs > lengthMs);
  const blocked = reached.filter((budget) => !longer.includes(budget));
  const sentences: [readonly BudgetView[], (policies: string) => string][] = [
    [blocked, (policies) => `Blocked ${client} under ${policies} for ${duration(lengthMs)}.`],
    [longer, (policies) => `A longer block under ${policies} stands. To shorten it, lift it first.`],
    [
      budgets.filter(({ isKeylessOnly }) => isKeylessOnly),
      (policies) => `Under ${policies}, that stops only its requests without a key.`,
    ],
    [
      budgets.filter(({ blockObstacle, isKeylessOnly }) => blockObstacle && !isKeylessOnly),
      (policies) => `It stops no request under ${policies}.`,
    ],
  ];
  return sentences.flatMap(([some, say]) => (some.length > 0 ? say(policiesOf(some)) : [])).join(' ');
}

const among = (budgets: readonly BudgetView[], chosen: BudgetView | undefined): BudgetView[] =>
  budgets.filter(({ id }) => id === (chosen?.id ?? id));

const policiesOf = (budgets: readonly BudgetView[]): string => listed(budgets.map(({ policy }) => policy));

byId('seconds').onchange = () => (byId('length').hidden = inputById('seconds').value !== '');
