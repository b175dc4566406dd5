/** A child of an element. A string becomes a text node, never markup, and a falsy value is left out. */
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

/** Gives an element a `data-key`, by which a refresh recognises it even if its position in a list has changed. */
export function keyed(key: readonly unknown[], element: HTMLElement): HTMLElement {
  element.dataset.key = JSON.stringify(key);
  return element;
}

export function button(classes: string, label: string, onClick: () => unknown): HTMLElement {
  const element = keyed([label], h(`button${classes}`, label));
  element.onclick = ({ detail: clicks, target }) => {
    // Ignore the second click of a double click, which could land on a row that has just moved up. Also ignore clicks
    // in a row that is marked as gone.
    if (clicks < 2 && !(target as Element).closest('.gone')) onClick();
  };
  return element;
}
