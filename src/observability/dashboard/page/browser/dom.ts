/** A string becomes a text node, never markup. The rest of what is no node is left out. */
export type Child = Node | string | false | null | undefined;

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

export const inputById = byId<HTMLInputElement>;

export function nodesOf(children: readonly Child[]): Node[] {
  return children.flatMap((child) => (!child ? [] : typeof child === 'string' ? new Text(child) : child));
}

/** Makes an element, as in `h('p.muted', 'Some text')`. */
export function h(selector: string, ...children: Child[]): HTMLElement {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...nodesOf(children));
  return element;
}

/** Says what an element stands for, so that a refresh finds it again wherever it is in its list. */
export function keyed(key: readonly unknown[], element: HTMLElement): HTMLElement {
  element.dataset.key = JSON.stringify(key);
  return element;
}

export function button(classes: string, label: string, onClick: () => unknown): HTMLElement {
  const element = keyed([label], h(`button${classes}`, label));
  element.onclick = ({ detail: clicks, target }) => {
    // The second half of a double click could land on a row that has just moved up.
    if (clicks < 2 && !(target as Element).closest('.gone')) onClick();
  };
  return element;
}
