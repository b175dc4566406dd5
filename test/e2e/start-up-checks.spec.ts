import { Controller, Get, Inject, Injectable, Module, Scope } from '@nestjs/common';
import { NestFactory, REQUEST } from '@nestjs/core';
import { SkipThrottle, Throttle, ThrottlerModule } from '@nestjs/throttler';
import { RateLimitModule, type RateLimitModuleAsyncOptions } from 'nestjs-rate-limits';
import { startApp } from '../support/app.js';

@Injectable({ scope: Scope.REQUEST })
class Tenant {
  createRateLimitOptions() {
    return {};
  }
}

@Injectable()
class Plans {
  constructor(@Inject(Tenant) readonly tenant: Tenant) {}
}

@Injectable({ scope: Scope.TRANSIENT })
class Transient {}

@Module({ providers: [Tenant, Plans, Transient], exports: [Tenant, Plans, Transient] })
class TenantModule {}

async function init(options: RateLimitModuleAsyncOptions) {
  @Module({ imports: [RateLimitModule.forRootAsync({ imports: [TenantModule], ...options })] })
  class AppModule {}
  const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
  await (await app.init()).close();
}

const useFactory = () => ({});

it.each<[string, RateLimitModuleAsyncOptions]>([
  ['Tenant', { inject: [Tenant], useFactory }],
  ['Plans → Tenant', { inject: [Transient, Plans], useFactory }],
  ['REQUEST', { inject: [REQUEST], useFactory }],
  ['Tenant', { useClass: Tenant }],
  ['Tenant', { useExisting: Tenant }],
])('options that depend on the request fail start-up, naming %s', async (names, options) => {
  await expect(init(options)).rejects.toThrow(
    `forRootAsync() depends on a request-scoped provider (${names})`,
  );
});

it('options may depend on a transient provider', async () => {
  await expect(init({ inject: [Transient], useFactory })).resolves.toBeUndefined();
});

describe('decorators of @nestjs/throttler', () => {
  @Controller()
  class Login {
    @Get('a') @Throttle({ short: { limit: 1 }, long: { limit: 9 } }) login() {}
    @Get('b') @SkipThrottle() health() {}
    @Get('c') plain() {}
  }
  @Controller('orders')
  @Throttle({ default: { limit: 1 } })
  class Orders {
    @Get('a') list() {}
    @Get('b') show() {}
  }
  const controllers = [Login, Orders];

  it('get one warning each when they are left behind', async () => {
    expect((await startApp({}, { controllers })).logs).toEqual([
      expect.stringMatching(/^warn: @Throttle\(\) on Login.login has no effect.* @RateLimit\(\)/),
      expect.stringMatching(/^warn: @SkipThrottle\(\) on Login.health .* @SkipRateLimit\(\)/),
      expect.stringMatching(/^warn: @Throttle\(\) on Orders has/),
    ]);
  });

  it('get none while the app has ThrottlerModule', async () => {
    expect((await startApp({}, { controllers, imports: [ThrottlerModule.forRoot()] })).logs).toEqual([]);
  });
});
