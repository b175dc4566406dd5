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
/** Numbers the calls, so that a slow answer to an old call can be ignored instead of replacing a newer report. */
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

/** Fetches the shown client's report again, and passes `render` a function that puts it on the page. */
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
