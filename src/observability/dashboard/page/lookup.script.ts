/** Looks up a client, and resets or blocks it. */
export const LOOKUP_SCRIPT = String.raw`
let latestQuestion = 0;

async function ask(action, query, done = '') {
  const question = ++latestQuestion;
  const { report, error } = await call(action, query).then((report) => ({ report }), (error) => ({ error }));
  if (question !== latestQuestion) return;
  byId('outcome').className = error ? 'bad' : '';
  byId('outcome').textContent = error ? error.message : done;
  // After a failed look-up, the buttons of the client before must not stay on offer.
  byId('report').hidden = !report && action === 'lookup';
  if (report) showReport(report, { client: query.client, asKey: query.asKey });
}

function actions(query, suffix, what) {
  const block = () => {
    const seconds = Number(byId('seconds').value);
    ask('block', { ...query, seconds }, 'Blocked under ' + what + ' for ' + duration(seconds * 1000) + '.');
  };
  return [
    button('', 'Reset' + suffix, () => ask('reset', query, 'Reset ' + what + '.')),
    button('.danger', 'Block' + suffix, block),
  ];
}

function standing({ maxRequests, remaining, spent, retryAfterMs, terms }) {
  const refusal = terms.includes('shadow') ? 'Would be refused for ' : 'Refused for ';
  const known = remaining !== null;
  const unknown = spent === null ? 'Depends on the request' : number(spent) + ' spent';
  return h(
    'div',
    known ? number(remaining) + ' of ' + number(maxRequests) + ' left ' : retryAfterMs === 0 && unknown,
    retryAfterMs > 0 && h('strong.bad', refusal + duration(Math.max(retryAfterMs, 1000))),
    known && Object.assign(h('meter'), { max: maxRequests, value: remaining }),
  );
}

function showReport({ client, exempt, degraded, budgets }, query) {
  const row = (budget) =>
    h(
      'li',
      h('div', h('b', dotted(budget.policy, budget.route)), h('small', termsOf(budget))),
      standing(budget),
      h('span.actions', ...actions({ ...query, budget: budget.id }, '', budget.policy)),
    );
  const isUnused = ({ spent }) => spent === 0;
  const unused = budgets.filter(isUnused);

  byId('subject').replaceChildren(
    h('code', client),
    h(
      'small',
      dotted(
        client.startsWith('key:') ? 'A key, shown as its fingerprint' : 'An address',
        exempt && 'exempt, so no limit or block applies',
        degraded && 'the store did not answer, so these figures are from this process alone',
      ),
    ),
  );
  byId('all-actions').replaceChildren(...actions(query, ' all', 'every policy'));
  byId('used').replaceChildren(...budgets.filter((budget) => !isUnused(budget)).map(row));
  byId('unused').replaceChildren(...unused.map(row));
  byId('unused-title').textContent = 'Untouched budgets: ' + unused.length;
}

/** A client's label, which looks it up when clicked. */
function clientButton(client) {
  return button('.client', client, async () => {
    byId('client').value = client;
    byId('as-key').checked = false;
    await ask('lookup', { client });
    byId('lookup').scrollIntoView({ block: 'nearest' });
  });
}

byId('query').onsubmit = (event) => {
  event.preventDefault();
  ask('lookup', { client: byId('client').value, asKey: byId('as-key').checked });
};
`;
