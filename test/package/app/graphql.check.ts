import assert from 'node:assert/strict';
import { ApolloDriver } from '@nestjs/apollo';
import { GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { RateLimitService } from 'nestjs-rate-limits';
import { test, withApp } from './harness.js';

@Resolver()
class PriceResolver {
  constructor(private readonly limits: RateLimitService) {}

  @Query('quote')
  quote(): Promise<object> {
    return this.limits.enforce('ada', { maxRequests: 0 });
  }

  @Query('price')
  price(): number {
    return 7;
  }
}

const imports = [
  GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs: 'type Query { price: Int, quote: Int }' }),
];

const ask = (url: string, query: string) =>
  fetch(`${url}/graphql`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', connection: 'close' },
    body: JSON.stringify({ query }),
  });

test('GraphQL: enforce() refuses with the code', () =>
  withApp({ imports, providers: [PriceResolver] }, async (url) => {
    const { errors } = (await (await ask(url, '{ quote }')).json()) as any;
    assert.equal(errors[0].extensions.code, 'RATE_LIMITED');
  }));

test('GraphQL: each alias is a charge, and a refusal has its code', () =>
  withApp({ imports, providers: [PriceResolver] }, async (url) => {
    const response = await ask(url, '{ a: price b: price c: price }');
    const { data, errors } = (await response.json()) as any;
    assert.deepEqual({ ...data }, { a: 7, b: 7, c: null });
    assert.deepEqual(
      [errors[0].extensions.code, errors[0].extensions.retryAfterSeconds],
      ['RATE_LIMITED', 60],
    );
    assert.equal(response.headers.get('X-RateLimit-Remaining'), '0');
  }));
