// A script that uses the limiter with a shared store, and never closes either.
const assert = require('node:assert/strict');
const Module = require('node:module');

// This sees what is loaded as an ES module too, which `require.cache` does not list.
const forbidNest = `export function resolve(specifier, context, next) {
  if (/^(@nestjs|rxjs|reflect-metadata)/.test(specifier)) throw new Error('Loaded ' + specifier);
  return next(specifier, context);
}`;
Module.register(`data:text/javascript,${encodeURIComponent(forbidNest)}`);

async function main() {
  const { createRateLimiter } = await import('nestjs-rate-limits/limiter');
  const { RedisStore } = await import('nestjs-rate-limits/redis');
  await import('nestjs-rate-limits/sql');
  await import('nestjs-rate-limits/mongodb');

  // With its store down, the limiter has the most timers running.
  const down = () => Promise.reject(new Error('down'));
  const client = { isCluster: false, evalsha: down, eval: down };
  const limiter = await createRateLimiter({
    storage: new RedisStore(client),
    maxRequests: 1,
    strategy: 'slidingWindow',
  });
  const allowed = [(await limiter.consume('ada')).allowed, (await limiter.consume('ada')).allowed];

  assert.deepEqual(
    Object.keys(require.cache).filter((path) => /@nestjs|rxjs/.test(path)),
    [],
  );
  console.log('Allowed:', ...allowed);
}

void main();
