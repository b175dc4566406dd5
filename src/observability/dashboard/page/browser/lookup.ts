// Looks up a client, and keeps its report fresh.
import type { ClientReport } from '../../views.js';
import { afterOutage, showMessage } from './actions.js';
import { PICKED } from './client-button.js';
import { byId, inputById } from './dom.js';
import { show } from './render.js';
import { showReport } from './report.js';
import { call, type Subject } from './server.js';

/** The client whose report is shown. */
let shown: Subject | undefined;
/** So that a slow answer cannot replace a newer one. */
let latestCall = 0;

async function lookUp(subject: Subject): Promise<void> {
  const thisCall = ++latestCall;
  shown = undefined;
  byId('report').hidden = true;
  showMessage('Looking up…', 'pending');
  try {
    const report = await call<ClientReport>('lookup', subject);
    if (thisCall !== latestCall) return;
    shown = subject;
    showMessage('');
    showReport(report, subject);
    byId('lookup').scrollIntoView({ block: 'nearest' });
  } catch (error) {
    if (thisCall !== latestCall) return;
    showMessage((error as Error).message, 'bad');
    afterOutage(error, () => showMessage(''));
  }
}

/** Asks again for the report that is shown, and has `render` run what shows the answer. */
export async function refreshReport(render: (update: () => void) => void): Promise<void> {
  const subject = shown;
  if (!subject) return;
  const thisCall = ++latestCall;
  const answer = await call<ClientReport>('lookup', subject).catch((error: Error) => error);
  if (thisCall !== latestCall) return;
  render(() => {
    if (!(answer instanceof Error)) return showReport(answer, subject);
    byId('report').classList.add('stale');
    show('report-trouble', `This report is not live. ${answer.message}`);
  });
}

document.addEventListener(
  PICKED,
  (event) => void lookUp({ client: (event as CustomEvent<string>).detail, listed: true }),
);

byId('query').onsubmit = (event) => {
  event.preventDefault();
  void lookUp({ client: inputById('client').value, asKey: inputById('as-key').checked });
};
