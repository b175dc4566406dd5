// Imports Nest and then the package, as an app does.
async function importMs(name) {
  const startMs = performance.now();
  await import(name);
  return performance.now() - startMs;
}

export const open = () => ({
  time: async () => ({
    nestMs: await importMs('@nestjs/core'),
    oursMs: await importMs('nestjs-rate-limits'),
  }),
});
