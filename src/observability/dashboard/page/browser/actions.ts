// Shows the operator the progress of a change: a confirmation dialog, a pending message, and then the result.
import { byId } from './dom.js';
import { CallError } from './server.js';

const SUCCESS_SHOWN_MS = 15_000;

let dismissal: number | undefined;
/** What to run when the store or the app is back, to replace the error message that is being shown. */
let onRecovery: { readonly waitsForStore: boolean; readonly run: () => void } | undefined;

/** Shows a message in the toast until the next one replaces it. A `'good'` one also hides after `SUCCESS_SHOWN_MS`. */
export function showMessage(message: string, tone: 'good' | 'bad' | 'pending' | 'doubtful' = 'good'): void {
  clearTimeout(dismissal);
  onRecovery = undefined;
  byId('toast').hidden = message === '';
  byId('toast').className = `notice ${tone}`;
  byId('outcome').textContent = message;
  if (message && tone === 'good') dismissal = setTimeout(showMessage, SUCCESS_SHOWN_MS, '');
}

/** Runs `run` once the outage that caused this error is over. It does nothing for any other error. */
export function afterOutage(error: unknown, run: () => void): void {
  if (error instanceof CallError && (error.isStoreDown || isUnanswered(error)))
    onRecovery = { waitsForStore: error.isStoreDown, run };
}

/** Runs the callback given to `afterOutage` if the outage is over. Call it whenever the app has answered a poll. */
export function noteAnswer(isStoreUp: boolean): void {
  if (!onRecovery || (onRecovery.waitsForStore && !isStoreUp)) return;
  const { run } = onRecovery;
  onRecovery = undefined;
  run();
}

/** The message that says what a change did, and the app's warning if the change may have had no effect. */
export interface Result {
  readonly message: string;
  readonly warning: string | undefined;
}

/** Fired on the document when the operator has tried a change, so that the page shows its effect at once. */
export const CHANGED = 'changed';

/** Runs `change` and shows its progress and result. It does nothing while another change is still running. */
export async function runChange(
  pending: string,
  change: () => Promise<Result>,
  onFailure = (message: string): void => showMessage(message, 'bad'),
): Promise<void> {
  const { classList } = document.body;
  if (classList.contains('busy')) return;
  classList.add('busy');
  showMessage(pending, 'pending');
  try {
    const { message, warning } = await change();
    if (warning) showMessage(`${message} ${warning}`.trim(), 'doubtful');
    else showMessage(message);
  } catch (error) {
    showMessage('');
    const unconfirmedNote = isUnanswered(error) ? ' The change may or may not have been made.' : '';
    onFailure((error as Error).message + unconfirmedNote);
    const back = unconfirmedNote ? 'The app answers again.' : 'The store is back.';
    afterOutage(error, () =>
      onFailure(`${back} Check your last change, and make it again if it is missing.`),
    );
  }
  classList.remove('busy');
  document.dispatchEvent(new Event(CHANGED));
}

/** Whether a call got no answer, or a proxy's 502 or 504. Such a call may still have reached the app. */
function isUnanswered(error: unknown): boolean {
  return error instanceof CallError && [undefined, 502, 504].includes(error.status);
}

/** Asks the question in a dialog, and runs `onConfirmed` if the operator confirms. */
export function confirmFirst(question: string, consequence: string, onConfirmed: () => unknown): void {
  const dialog = byId<HTMLDialogElement>('confirmation');
  byId('question').textContent = question;
  byId('consequence').textContent = consequence;
  byId('cancel').onclick = () => dialog.close();
  byId('confirm').onclick = () => {
    dialog.close();
    onConfirmed();
  };
  dialog.showModal();
}

byId('dismiss').onclick = () => showMessage('');
