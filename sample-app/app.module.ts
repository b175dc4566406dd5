import { type DynamicModule, Module } from '@nestjs/common';
import { byHeader, RateLimitModule, type RateLimitModuleOptions } from 'nestjs-rate-limits';
import { AccountsModule } from './accounts/accounts.module.js';
import { AccountsService } from './accounts/accounts.service.js';
import type { ApiRequest } from './accounts/api-key.guard.js';
import { AdminModule } from './admin/admin.module.js';
import { PlaygroundModule } from './playground/playground.module.js';
import { ApiController } from './routes/api.controller.js';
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
  controllers: [HomeController, LoginController, ApiController, StrategiesController, SmsController],
})
export class AppModule {
  static forRoot(options: AppOptions): DynamicModule {
    const rateLimits = RateLimitModule.forRootAsync({
      imports: [StorageModule.forUrl(options.storeUrl), AccountsModule],
      inject: [STORAGE, AccountsService],
      useFactory: (storage: RateLimitModuleOptions['storage'], accounts: AccountsService) => ({
        storage,
        maxRequests: 100,
        windowSeconds: 60,
        trustProxy: options.trustProxy,
        clock: options.clock,
        policies: {
          plan: {
            keyFunction: byHeader('X-API-Key'),
            maxRequests: (req: ApiRequest) => accounts.requestsPerHour(req.plan),
            windowSeconds: 3600,
            // Once the key is known to be real, so that made-up keys get no budgets of their own.
            afterGuards: true,
          },
        },
      }),
    });
    return { module: AppModule, imports: [rateLimits, AdminModule.forRoot(options.adminPassword)] };
  }
}
