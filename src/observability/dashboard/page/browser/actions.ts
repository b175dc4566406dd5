// What the operator sees of an action: a question before it, that it is under way, and how it ended.
import { byId } from './dom.js';
import { CallError } from './server.js';

const SUCCESS_SHOWN_MS = 15_000;

let dismissal: number | undefined;

/** Shows a message until the next. Good news also leaves by itself. */
export function tell(message: string, tone: 'good' | 'bad' | 'pending' = 'good'): void {
  clearTimeout(dismissal);
  byId('toast').hidden = message === '';
  byId('toast').className = `notice ${tone}`;
  byId('outcome').textContent = message;
  if (message && tone === 'good') dismissal = setTimeout(tell, SUCCESS_SHOWN_MS, '');
}

/** Fired on the document when the operator has tried a change, so that the page shows its effect at once. */
export const CHANGED = 'changed';

/** Runs one change at a time. `change` resolves to the words for what it did. */
export async function act(
  pending: string,
  change: () => Promise<string>,
  onFailure = (message: string): void => tell(message, 'bad'),
): Promise<void> {
  const { classList } = document.body;
  if (classList.contains('busy')) return;
  classList.add('busy');
  tell(pending, 'pending');
  try {
    tell(await change());
  } catch (error) {
    tell('');
    onFailure(describeFailure(error as Error));
  }
  classList.remove('busy');
  document.dispatchEvent(new Event(CHANGED));
}

/** A call that nothing answered, or that a proxy gave up on, may still have arrived. */
function describeFailure(error: Error): string {
  const isFateUnknown = error instanceof CallError && [undefined, 502, 504].includes(error.status);
  return isFateUnknown ? `${error.message} The change may or may not have been made.` : error.message;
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

byId('dismiss').onclick = () => tell('');
