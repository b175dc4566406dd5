// Lists overrides, and sets and removes them.
import type { OverrideList, OverrideView } from '../../views.js';
import { act, tell } from './actions.js';
import { clientButton } from './client-button.js';
import { button, byId, h, inputById, keyed } from './dom.js';
import { show } from './render.js';
import { call, type Subject } from './server.js';
import { dotted, duration, number, parseSeconds } from './words.js';

let overridable: readonly string[] = [];

export function showOverrides({ policies, listed, total }: OverrideList): void {
  overridable = policies;
  show('overrides', ...listed.map(row));
  show(
    'overrides-note',
    total > listed.length && `And ${number(total - listed.length)} more. Look a client up to see its own.`,
  );
}

function row(override: OverrideView): HTMLElement {
  const { policy, client } = override;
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
        button('', 'Remove', () => removeOverride(policy, client === null ? undefined : { client })),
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

/** With no subject, it is the override for everyone. */
export function removeOverride(policy: string, subject: Subject | undefined): Promise<void> {
  return act('Removing…', async () => {
    await call('clear-override', { ...(subject ?? { client: null }), policy });
    return `Removed the override of ${policy}.`;
  });
}

/** Opens the form, for one client's budget or else for everyone. */
export function editOverride(target?: { subject: Subject; client: string; policy: string }): void {
  const dialog = byId<HTMLDialogElement>('override');
  const form = byId<HTMLFormElement>('override-form');
  const valueOf = (field: string): string => inputById(`override-${field}`).value.trim();
  const whom = target?.client ?? 'everyone';

  const save = async (): Promise<string> => {
    show('override-trouble');
    const policy = inputById('override-policy').value;
    const maximum = valueOf('maximum');
    await call('override', {
      ...(target?.subject ?? { client: null }),
      policy,
      maxRequests: /^(unlimited|no limit|infinity|∞)$/i.test(maximum) ? 'Infinity' : maximum,
      seconds: /^(never)?$/i.test(valueOf('length')) ? undefined : parseSeconds(valueOf('length')),
      reason: valueOf('reason') || undefined,
    });
    dialog.close();
    return `Overrode ${policy} for ${whom}.`;
  };

  show('override-title', `Override a maximum for ${whom}`);
  show('override-policy', ...(target ? [target.policy] : overridable).map((name) => new Option(name, name)));
  show('override-trouble');
  form.reset();
  form.onsubmit = (event) => {
    event.preventDefault();
    void act('Saving…', save, (message) =>
      dialog.open ? show('override-trouble', message) : tell(message, 'bad'),
    );
  };
  byId('override-cancel').onclick = () => dialog.close();
  dialog.showModal();
}

byId('override-all').onclick = () => editOverride();
