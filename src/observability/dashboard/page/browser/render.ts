// A refresh must not move a control that the operator is pointing at or has tabbed to, or take its focus.
import { byId, type Child, nodesOf } from './dom.js';

const CONTROLS = ':is(button, input, select, summary)';

/** The controls that are being pointed at or have the focus, in that order. A finger points at nothing. */
function controlsInUse(): Element[] {
  const states = matchMedia('(hover: none)').matches ? [':focus-visible'] : [':hover', ':focus'];
  return states.flatMap((state) => document.querySelector(`main ${CONTROLS}${state}`) ?? []);
}

let controlsToKeep: readonly Element[] = [];

const isKept = (node: Node): boolean => controlsToKeep.some((control) => node.contains(control));
const keyOf = (node: Node): string | undefined => (node as HTMLElement).dataset?.key;

/** Runs a refresh that the operator did not ask for. Whatever it shows, the controls in use stay in place. */
export function refreshKeepingControls(refresh: () => void): void {
  controlsToKeep = controlsInUse();
  refreshKeepingScroll(refresh);
  controlsToKeep = [];
}

/** Runs a refresh, and scrolls so that the control in use has not moved, if it is still there. */
export function refreshKeepingScroll(refresh: () => void): void {
  const anchor = controlsInUse().find(isInView);
  const topBefore = anchor?.getBoundingClientRect().top ?? 0;
  keepingFocus(refresh);

  const { style } = document.documentElement;
  if (!anchor?.checkVisibility()) return void (style.cssText = '');
  const drift = (): number => anchor.getBoundingClientRect().top - topBefore;
  // The page is stretched where it has no room to scroll by that much.
  style.minHeight = `${scrollY + drift() + innerHeight}px`;
  scrollBy(0, drift());
  style.paddingTop = `${Math.max(0, parseFloat(style.paddingTop || '0') - drift())}px`;
}

/**
 * An action can take its own button away, or move its row. The focus then goes to a harmless button in that
 * row, or else to the section, so that the keyboard does not start again from the top of the page.
 */
function keepingFocus(refresh: () => void): void {
  const focused = document.activeElement as HTMLElement;
  const [row, section] = ['li', 'section'].map((tag) => focused.closest<HTMLElement>(tag));
  refresh();
  if (!section || (document.activeElement === focused && focused.checkVisibility())) return;
  const sameRow = [...section.querySelectorAll('li')].find((each) => row && keyOf(each) === keyOf(row));
  const harmless = sameRow?.querySelector<HTMLElement>('.harmless');
  [focused, harmless, section].find((each) => each?.checkVisibility())?.focus({ preventScroll: true });
}

function isInView(element: Element): boolean {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/** Whether a refresh is under way, and must keep this row where it is in the list with this id. */
export function isKeptIn(id: string, row: Node): boolean {
  return [...byId(id).children].some((old) => keyOf(old) === keyOf(row) && isKept(old));
}

/** Makes the children of the element with this id look like these, and changes only what differs. */
export function show(id: string, ...children: Child[]): void {
  patchChildren(byId(id), nodesOf(children));
}

function patchChildren(parent: Node, wanted: readonly Node[]): void {
  const old: Node[] = [...parent.childNodes];
  const unmatched = [...old];
  const next = wanted.map((node) => {
    const index = unmatched.findIndex(
      (each) => each.nodeName === node.nodeName && keyOf(each) === keyOf(node),
    );
    return index < 0 ? node : patch(unmatched.splice(index, 1)[0], node);
  });
  for (const node of unmatched) {
    if (!isKept(node)) parent.removeChild(node);
    else (node as Element).classList.add('gone');
  }

  // Moving an element takes its focus, so a list that is in use keeps its order, and grows at the end.
  if (old.some((node) => isKept(node) && node.nodeName === 'LI')) {
    for (const node of next) if (node.parentNode !== parent) parent.appendChild(node);
    return;
  }
  const insert = (following: Node | null, node: Node): Node =>
    isKept(node) || (node.parentNode === parent && node.nextSibling === following)
      ? node
      : parent.insertBefore(node, following);
  next.reduceRight(insert, null);
}

function patch(old: Node, wanted: Node): Node {
  if (old instanceof HTMLElement && wanted instanceof HTMLElement) {
    for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
      const value = wanted.getAttribute(name);
      if (value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      // The Content Security Policy forbids the attribute, and allows the property.
      else if (name === 'style') old.style.cssText = value;
      else old.setAttribute(name, value);
    }
    old.onclick = wanted.onclick;
    patchChildren(old, [...wanted.childNodes]);
  } else if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
  return old;
}
