// The app that the tests bundle. It calls its own routes, and prints what they answer.
import 'reflect-metadata';
import { Controller, type DynamicModule, Get, Inject, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { RateLimit, RateLimitModule, RateLimitService, SkipRateLimit } from 'nestjs-rate-limits';

@Controller()
class Routes {
  constructor(@Inject(RateLimitService) private readonly limits: RateLimitService) {}

  @Get('guarded') @RateLimit({ maxRequests: 2, period: 'day' }) guarded() {}

  @Get('manual') @SkipRateLimit() async manual() {
    await this.limits.enforce('ada', { maxRequests: 1 });
  }
}

export async function run(storage: 'memory' | 'database', imports: DynamicModule[] = []) {
  const limits = RateLimitModule.forRoot({
    storage,
    clock: () => 0,
    onStoreError: 'deny',
    logRefusals: false,
  });
  @Module({ imports: [limits, ...imports], controllers: [Routes] })
  class AppModule {}

  const app = await NestFactory.create(AppModule, new ExpressAdapter(), { logger: ['warn', 'error'] });
  await app.listen(0, '127.0.0.1');
  for (const path of ['guarded', 'guarded', 'guarded', 'manual', 'manual']) {
    const { status, headers } = await fetch(`${await app.getUrl()}/${path}`);
    console.log(path, status, headers.get('retry-after'));
  }
  await app.close();
}
