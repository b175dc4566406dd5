import type { AddressCount } from '../../views.js';
import { button, byId, type Child, inputById } from './dom.js';
import { number } from './words.js';

/** Fired on the document with the label of a client that the operator has clicked. */
export const PICKED = 'picked';

/** Makes a button that shows a client's label, and looks that client up when it is clicked. */
export function clientButton(client: string): HTMLElement {
  return button('.client', client, () => {
    inputById('client').value = client;
    inputById('as-key').checked = false;
    byId('lookup').focus();
    document.dispatchEvent(new CustomEvent(PICKED, { detail: client }));
  });
}

export function addressButtons(addresses: readonly AddressCount[]): Child[] {
  return addresses.flatMap(({ address, count }, index) => [
    clientButton(address),
    ` (${number(count)})${index < addresses.length - 1 ? ', ' : ''}`,
  ]);
}
