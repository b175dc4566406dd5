// What the operator sees of an action: a question before it, that it is under way, and how it ended.
import { byId } from './dom.js';
import { CallError } from './server.js';

const SUCCESS_SHOWN_MS = 15_000;

let dismissal: number | undefined;
/** Takes back the message that is shown, if that is about the store being down or the app being out of reach. */
let onRecovery: { readonly waitsForStore: boolean; readonly run: () => void } | undefined;

/** Shows a message until the next. Good news also leaves by itself. */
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

/** Call it whenever the app has answered a poll. */
export function noteAnswer(isStoreUp: boolean): void {
  if (!onRecovery || (onRecovery.waitsForStore && !isStoreUp)) return;
  const { run } = onRecovery;
  onRecovery = undefined;
  run();
}

/** The words for what a change did, and the app's reason to doubt that it had any effect. */
export interface Result {
  readonly message: string;
  readonly warning: string | undefined;
}

/** Fired on the document when the operator has tried a change, so that the page shows its effect at once. */
export const CHANGED = 'changed';

/** Runs one change at a time. */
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

/** A call that nothing answered, or that a proxy gave up on, may still have arrived. */
function isUnanswered(error: unknown): boolean {
  return error instanceof CallError && [undefined, 502, 504].includes(error.status);
}

/** Runs `onConfirmed` if the operator says yes. */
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
