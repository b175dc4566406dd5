import { Redis } from 'ioredis';
import { RedisStore } from 'nestjs-rate-limits/redis';

const client = new Redis({ lazyConnect: true });

function errorOf(...parameters: [any, any?]) {
  try {
    new RedisStore(...parameters);
  } catch (error) {
    return error as Error;
  }
  throw new Error('The store was accepted.');
}

describe('new RedisStore()', () => {
  it.each([
    ['nothing', undefined, 'undefined'],
    ['a URL', 'redis://:hunter2@cache:6379', 'a plain string'],
    ['connection options', { host: 'cache', password: 'hunter2' }, 'a plain object'],
    ["a client like Upstash's", { token: 'hunter2', eval() {}, evalsha() {} }, 'a client of another library'],
    [
      "valkey-glide's client",
      new (class GlideClient {
        password = 'hunter2';
      })(),
      'a GlideClient',
    ],
    ['a connect() that was not awaited', Promise.resolve(client), 'a promise'],
  ])('refuses %s for a client, and shows no password', (_, value, shown) => {
    const error = errorOf(value);
    expect(error.name).toBe('RateLimitConfigError');
    expect(error.message).toMatch(
      new RegExp(`^Invalid client: '?${shown}'? in new RedisStore\\(\\)\\. Pass a client`),
    );
    expect(error.message).not.toContain('hunter2');
  });

  it.each([
    ['my-app:', /Invalid options: 'my-app:'.*\{ keyPrefix/],
    [null, /Invalid options: null/],
    [{ prefix: 'a' }, /Invalid option: 'prefix'.*keyPrefix/],
    [{ keyPrefix: 5 }, /Invalid keyPrefix: 5.*string/],
    [{ keyPrefix: 'a{}' }, /Invalid keyPrefix: 'a\{\}'.*hash tag/],
    [{ keyPrefix: 'a{b' }, /Invalid keyPrefix: 'a\{b'.*hash tag/],
  ])('refuses the options %j', (options, message) => {
    expect(errorOf(client, options)).toMatchObject({
      name: 'RateLimitConfigError',
      message: expect.stringMatching(message),
    });
  });

  it.each([undefined, '', '{my-app}:'])('takes the keyPrefix %j, and does not connect', (keyPrefix) => {
    new RedisStore(client, { keyPrefix });
    expect(client.status).toBe('wait');
  });
});
