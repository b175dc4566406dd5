/** Lists the routes with their limits. */
export const ROUTES_SCRIPT = String.raw`
function routeRow({ name, method, paths, limits }) {
  const applied = limits.map((limit) => h('p', h('b', limit.policy), h('small', termsOf(limit))));
  return h(
    'li',
    h('div', h('code.method', method), h('code', paths.join(', ')), h('small', name)),
    h('div', ...applied, limits.length === 0 && h('p.muted', 'Not limited')),
  );
}

function showRoutes(routes) {
  const rows = routes.map(routeRow);
  byId('filter').oninput = () => {
    const wanted = byId('filter').value.trim().toLowerCase();
    byId('routes').replaceChildren(...rows.filter((row) => row.textContent.toLowerCase().includes(wanted)));
  };
  byId('filter').oninput();
}
`;
