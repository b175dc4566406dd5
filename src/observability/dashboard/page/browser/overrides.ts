// Lists overrides, and sets and removes them.
import type { OverrideList, OverrideView } from '../../views.js';
import { runChange, type Result, showMessage } from './actions.js';
import { clientButton } from './client-button.js';
import { button, byId, h, inputById, keyed } from './dom.js';
import { show } from './render.js';
import { call, type Subject } from './server.js';
import { dotted, duration, number, parseSeconds } from './words.js';

let overridable: readonly string[] = [];
let forEveryone: readonly OverrideView[] = [];

export function showOverrides({ policies, listed, total }: OverrideList): void {
  overridable = policies;
  forEveryone = listed.filter(({ client }) => client === null);
  show('overrides', ...listed.map(row));
  show(
    'overrides-note',
    total > listed.length && `And ${number(total - listed.length)} more. Look a client up to see its own.`,
  );
}

function row(override: OverrideView): HTMLElement {
  const { policy, client } = override;
  const subject = client === null ? undefined : { client, listed: true };
  return keyed(
    [client, policy],
    h(
      'li',
      h(
        'div',
        h('b', policy),
        ' for ',
        client === null ? 'everyone' : clientButton(client),
        h('small', describeOverride(override)),
      ),
      h(
        'span.actions',
        button('', 'Edit', () => editOverride({ subject, client, policy, override })),
        button('', 'Remove', () => removeOverride(override)),
      ),
    ),
  );
}

export function describeOverride({ maxRequests, leftMs, reason }: OverrideView): string {
  return dotted(
    maxRequests === null ? 'no limit' : `maximum ${number(maxRequests)}`,
    leftMs === null ? 'until removed' : `${duration(leftMs)} left`,
    reason,
  );
}

export function removeOverride({ policy, client }: OverrideView): Promise<void> {
  return runChange('Removing…', async () => {
    const { warning } = await call<OverrideList>('clear-override', { client, policy, listed: true });
    return { message: warning ? '' : `Removed the override of ${policy}.`, warning };
  });
}

/** The override that the form edits. With no `subject` and a `client` of null, it applies to every client. */
interface Target {
  readonly subject: Subject | undefined;
  readonly client: string | null;
  readonly policy: string;
  /** The override that is currently in force, if there is one. */
  readonly override: OverrideView | undefined;
}

/**
 * Opens the form that edits an override. Without a `target` it applies to everyone, and the operator picks the policy.
 */
export function editOverride(target?: Target): void {
  const dialog = byId<HTMLDialogElement>('override');
  const field = (name: string): HTMLInputElement => inputById(`override-${name}`);
  const whom = target?.client ?? 'everyone';
  /**
   * The current expiry, as shown and exactly. If the operator leaves the rounded `text` alone, `atMs` is what is saved.
   */
  let expiry: { readonly text: string; readonly atMs: number } | undefined;

  const fill = (override: OverrideView | undefined): void => {
    const { maxRequests, leftMs, reason } = override ?? {};
    expiry = leftMs ? { text: duration(leftMs), atMs: Date.now() + leftMs } : undefined;
    field('maximum').value = maxRequests === null ? 'unlimited' : String(maxRequests ?? '');
    field('length').value = expiry?.text ?? '';
    field('reason').value = reason ?? '';
  };
  const fillForPolicy = (): void => fill(forEveryone.find(({ policy }) => policy === field('policy').value));
  const secondsIn = (length: string): number | undefined => {
    if (length === expiry?.text) return Math.max(1, Math.round((expiry.atMs - Date.now()) / 1000));
    return /^(never)?$/i.test(length) ? undefined : parseSeconds(length);
  };
  const save = async (): Promise<Result> => {
    show('override-trouble');
    const policy = field('policy').value;
    const maximum = field('maximum').value.trim();
    const { warning } = await call<OverrideList>('override', {
      ...(target?.subject ?? { client: null }),
      policy,
      maxRequests: /^(unlimited|no limit|infinity|∞)$/i.test(maximum) ? 'Infinity' : maximum,
      seconds: secondsIn(field('length').value.trim()),
      reason: field('reason').value.trim() || undefined,
    });
    dialog.close();
    return { message: `Overrode ${policy} for ${whom}.`, warning };
  };

  show('override-title', `Override a maximum for ${whom}`);
  byId('override-policy').replaceChildren(
    ...(target ? [target.policy] : overridable).map((name) => new Option(name, name)),
  );
  show('override-trouble');
  if (target) fill(target.override);
  else fillForPolicy();
  // When another policy is picked, refill the form only if the old or the new one has an override. Otherwise keep what
  // the operator has typed.
  let hadValues = field('maximum').value !== '';
  field('policy').onchange = () => {
    const hasValues = forEveryone.some(({ policy }) => policy === field('policy').value);
    if (hadValues || hasValues) fillForPolicy();
    hadValues = hasValues;
  };
  byId('override-form').onsubmit = (event) => {
    event.preventDefault();
    void runChange('Saving…', save, (message) =>
      dialog.open ? show('override-trouble', message) : showMessage(message, 'bad'),
    );
  };
  byId('override-cancel').onclick = () => dialog.close();
  dialog.showModal();
}

byId('override-all').onclick = () => editOverride();
