// Updates the page without moving a control that the operator is pointing at, and without taking away the focus.
import { byId, type Child, nodesOf } from './dom.js';

const CONTROLS = ':is(button, input, select, summary)';

/** Returns the hovered control and then the focused one, if any. On a touch screen only keyboard focus counts. */
function controlsInUse(): Element[] {
  const states = matchMedia('(hover: none)').matches ? [':focus-visible'] : [':hover', ':focus'];
  return states.flatMap((state) => document.querySelector(`main ${CONTROLS}${state}`) ?? []);
}

let controlsToKeep: readonly Element[] = [];

const isKept = (node: Node): boolean => controlsToKeep.some((control) => node.contains(control));
const keyOf = (node: Node): string | undefined => (node as HTMLElement).dataset?.key;

/** Runs an automatic refresh, during which the hovered and focused controls are neither removed nor moved. */
export function refreshKeepingControls(refresh: () => void): void {
  controlsToKeep = controlsInUse();
  refreshKeepingScroll(refresh);
  controlsToKeep = [];
}

/** Runs a refresh, and then scrolls so that the hovered or focused control stays at the same height on screen. */
export function refreshKeepingScroll(refresh: () => void): void {
  const anchor = controlsInUse().find(isInView);
  const topBefore = anchor?.getBoundingClientRect().top ?? 0;
  keepingFocus(refresh);

  const { style } = document.documentElement;
  if (!anchor?.checkVisibility()) return void (style.cssText = '');
  const drift = (): number => anchor.getBoundingClientRect().top - topBefore;
  // Scroll by the distance that the control moved. Extra height or top padding makes room where the page would be too
  // short for that.
  style.minHeight = `${scrollY + drift() + innerHeight}px`;
  scrollBy(0, drift());
  style.paddingTop = `${Math.max(0, parseFloat(style.paddingTop || '0') - drift())}px`;
}

/**
 * Runs a refresh, and restores the focus if the focused button was removed or moved. The focus then goes to a
 * `.harmless` button in the same row, or else to the section, so that a keyboard user does not start again from the top
 * of the page.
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

/** Whether the list with this `id` already has this row, with a control that the current refresh must not move. */
export function isKeptIn(id: string, row: Node): boolean {
  return [...byId(id).children].some((old) => keyOf(old) === keyOf(row) && isKept(old));
}

/** Updates the element with this `id` to have these children, and changes only the nodes that differ. */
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

  // If the operator is using a row of this list, keep the old order and add new rows at the end, because moving an
  // element takes away its focus.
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
      // Set the style through `cssText`, because the Content Security Policy forbids setting the attribute.
      else if (name === 'style') old.style.cssText = value;
      else old.setAttribute(name, value);
    }
    old.onclick = wanted.onclick;
    patchChildren(old, [...wanted.childNodes]);
  } else if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
  return old;
}
