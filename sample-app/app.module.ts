import { type DynamicModule, Module } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { RateLimitModule, type RateLimitModuleOptions } from 'nestjs-rate-limits';
import { AccountsModule } from './accounts/accounts.module.js';
import { ApiKeyGuard } from './accounts/api-key.guard.js';
import { UsageAlerts } from './accounts/usage-alerts.js';
import { AdminModule } from './admin/admin.module.js';
import { PlaygroundModule } from './playground/playground.module.js';
import { POLICIES } from './policies.js';
import { ApiController } from './routes/api.controller.js';
import { CompletionsController } from './routes/completions.controller.js';
import { Exporter } from './routes/exporter.js';
import { HomeController } from './routes/home.controller.js';
import { LoginController } from './routes/login.controller.js';
import { SmsController } from './routes/sms.controller.js';
import { StrategiesController } from './routes/strategies.controller.js';
import { STORAGE, StorageModule } from './storage.module.js';

export interface AppOptions extends Pick<RateLimitModuleOptions, 'trustProxy' | 'clock'> {
  adminPassword: string;
  /** PostgreSQL, MySQL, MariaDB or Redis. Without one, budgets live in an embedded SQLite database. */
  storeUrl?: string;
}

@Module({
  imports: [AccountsModule, PlaygroundModule],
  controllers: [
    HomeController,
    LoginController,
    ApiController,
    CompletionsController,
    StrategiesController,
    SmsController,
  ],
  providers: [{ provide: APP_GUARD, useClass: ApiKeyGuard }, Exporter, UsageAlerts],
})
export class AppModule {
  static forRoot(options: AppOptions): DynamicModule {
    const rateLimits = RateLimitModule.forRootAsync({
      imports: [StorageModule.forUrl(options.storeUrl)],
      inject: [STORAGE],
      useFactory: (storage: RateLimitModuleOptions['storage']) => ({
        storage,
        maxRequests: 100,
        windowSeconds: 60,
        trustProxy: options.trustProxy,
        clock: options.clock,
        policies: POLICIES,
        edgeLimits: ['flood'],
      }),
    });
    return { module: AppModule, imports: [rateLimits, AdminModule.forRoot(options.adminPassword)] };
  }
}
