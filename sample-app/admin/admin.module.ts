import { type DynamicModule, Module } from '@nestjs/common';
import { RateLimitDashboardModule } from 'nestjs-rate-limits/dashboard';
import { RateLimitPrometheusModule } from 'nestjs-rate-limits/prometheus';
import { Registry } from 'prom-client';
import { AccountsModule } from '../accounts/accounts.module.js';
import { Public } from '../accounts/public.decorator.js';
import { AccountFinder } from './account-finder.js';
import { ADMIN_PASSWORD, AdminGuard } from './admin.guard.js';
import { MetricsController } from './metrics.controller.js';

@Module({})
class PasswordModule {}

/** The dashboard and the Prometheus metrics, behind one password. */
@Module({ controllers: [MetricsController] })
export class AdminModule {
  static forRoot(password: string): DynamicModule {
    const passwords: DynamicModule = {
      module: PasswordModule,
      providers: [{ provide: ADMIN_PASSWORD, useValue: password }],
      exports: [ADMIN_PASSWORD],
    };
    const dashboard = RateLimitDashboardModule.forRoot({
      path: 'admin/rate-limits',
      guard: AdminGuard,
      // It takes the admin's password in place of an API key.
      decorators: [Public()],
      shared: true,
      clientFinder: AccountFinder,
      imports: [passwords, AccountsModule],
    });
    const registry = new Registry();
    return {
      module: AdminModule,
      imports: [passwords, dashboard, RateLimitPrometheusModule.forRoot({ registry })],
      providers: [{ provide: Registry, useValue: registry }],
    };
  }
}
