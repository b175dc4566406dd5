import { byHeader, RateLimit, RateLimitModule } from 'nestjs-rate-limits';

declare module 'nestjs-rate-limits' {
  interface RateLimitTypes {
    request: { user: { id: string } };
  }
}

RateLimit('any name');
RateLimitModule.forRoot({ policies: { any: { keyFunction: (req) => req.user.id } } });
RateLimit({ keyFunction: byHeader('x-api-key') });
// @ts-expect-error -- no such field
RateLimit({ keyFunction: (req) => req.account });
