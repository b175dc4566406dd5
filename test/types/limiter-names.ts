import { createRateLimiter } from 'nestjs-rate-limits/limiter';

declare module 'nestjs-rate-limits/limiter' {
  interface RateLimitTypes {
    policy: 'vendor';
  }
}

export async function work() {
  const limiter = await createRateLimiter({ policies: { vendor: { cost: (req) => req.any.field } } });
  await limiter.enforce('a', 'vendor');
  // @ts-expect-error -- misspelt
  await limiter.enforce('a', 'vednor');
}
