import { RateLimit, RateLimitModule } from 'nestjs-rate-limits';

declare module 'nestjs-rate-limits' {
  interface RateLimitTypes {
    policy: 'plan';
  }
}

RateLimit({ policy: 'plan', keyFunction: (req) => req.any.field });
// @ts-expect-error -- misspelt
RateLimit('paln');
// @ts-expect-error -- misspelt
RateLimitModule.forRoot({ limits: ['paln'] });
// @ts-expect-error -- no such option
RateLimit({ policy: 'plan', ttl: 5 });
