/** What the other parts of the page's script share. */
export const COMMON_SCRIPT = String.raw`
const byId = (id) => document.getElementById(id);

/** h('p.muted', ...children). A string child becomes a text node, and a false one is left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

function button(selector, label, onclick) {
  return Object.assign(h('button' + selector, label), { type: 'button', onclick });
}

/** Leaves alone what has not changed, so that a refresh does not take the focus, a selection or a click. */
function patch(parent, children) {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    // A button's handler goes with its label, so the two are replaced together.
    const isReusable = old?.nodeName !== 'BUTTON' && old?.cloneNode().isEqualNode(child.cloneNode());
    if (!old) parent.append(child);
    else if (isReusable) patch(old, [...child.childNodes]);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const show = (id, children) => patch(byId(id), children);

const base = location.origin + location.pathname.replace(/\/+$/, '');

async function call(path, body) {
  const post = { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) };
  const response = await fetch(base + '/' + path, { ...(body && post), signal: AbortSignal.timeout(30000) });
  const answer = await response.json().catch(() => undefined);
  if (response.ok && answer) return answer;
  const message = answer?.message ?? 'The server answered ' + response.status + ', and not with JSON.';
  throw Object.assign(new Error(message), { status: response.status });
}

const number = (value) => value.toLocaleString('en', { maximumFractionDigits: 1 });
const sum = (values) => values.reduce((total, value) => total + value, 0);
const dotted = (...parts) => parts.filter(Boolean).join(' · ');

function duration(ms) {
  const units = [[86400000, 'd'], [3600000, 'h'], [60000, 'min']];
  const [size, unit] = units.find(([size]) => ms >= 2 * size || ms === size) ?? [1000, 's'];
  return Math.round(ms / size) + ' ' + unit;
}

const STRATEGIES = { fixedWindow: 'fixed window', slidingWindow: 'sliding window', tokenBucket: 'token bucket' };

function termsOf({ maxRequests, windowSeconds, strategy, terms }) {
  const maximum = maxRequests === null ? 'a computed maximum' : number(maxRequests);
  const period = windowSeconds % 3600 === 0 ? windowSeconds / 3600 + ' h' : windowSeconds + ' s';
  return dotted(maximum + ' per ' + period, STRATEGIES[strategy], ...terms);
}
`;
