import type { OverrideView, RouteView } from '../../views.js';
import { h, inputById } from './dom.js';
import { describeOverride } from './overrides.js';
import { show } from './render.js';
import { termsOf } from './words.js';

const ALL_METHODS = 'ALL GET HEAD POST PUT PATCH DELETE OPTIONS';

/** Lists the routes that match the text in the filter box, each with its limits. */
export function showRoutes(routes: readonly RouteView[], overrides: readonly OverrideView[]): void {
  const forEveryone = overrides.filter(({ client }) => client === null);
  const filter = inputById('filter');
  const showMatches = (): void => {
    const words = filter.value.toLowerCase().split(/\s+/);
    show(
      'routes',
      ...routes
        .filter((route) => words.every((word) => matches(route, word)))
        .map((route) => row(route, forEveryone)),
    );
  };
  filter.oninput = showMatches;
  showMatches();
}

function row({ name, method, paths, limits }: RouteView, overrides: readonly OverrideView[]): HTMLElement {
  const applied = limits.map((limit) => {
    const override = overrides.find(({ policy }) => policy === limit.policy);
    return h(
      'p',
      h('b', limit.policy),
      h('small', termsOf(limit)),
      override && h('small', `Overridden: ${describeOverride(override)}`),
    );
  });
  return h(
    'li',
    h('div', h('code.method', method), ' ', h('code', paths.join(', ')), h('small', name)),
    h('div', ...applied, limits.length === 0 && h('p.muted', 'Not limited')),
  );
}

/** Whether a word of the filter occurs in the route's row, or is a URL that the route serves, like `/users/42`. */
function matches({ name, method, paths, limits }: RouteView, word: string): boolean {
  const texts = [
    name,
    method === 'ALL' ? ALL_METHODS : method,
    ...paths,
    ...limits.flatMap((limit) => [limit.policy, termsOf(limit)]),
  ];
  if (texts.some((text) => text.toLowerCase().includes(word))) return true;
  const called = word.replace(/^https?:\/\/[^/]+|[?#].*/g, '');
  return called.startsWith('/') && paths.some((path) => serves(path.toLowerCase(), called));
}

function serves(path: string, called: string): boolean {
  const [expected, given] = [path, called].map((each) => each.split('/').filter(Boolean));
  const wildcardAt = expected.findIndex((segment) => segment.includes('*'));
  if (wildcardAt < 0 && given.length !== expected.length) return false;
  return expected
    .slice(0, wildcardAt < 0 ? undefined : wildcardAt)
    .every((segment, index) => segment === given[index] || segment.startsWith(':'));
}
