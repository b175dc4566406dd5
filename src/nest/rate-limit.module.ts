import {
  ConfigurableModuleBuilder,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
} from '@nestjs/common';
import { Global, Inject, Injectable, Logger, Module } from '@nestjs/common';
import type { OnApplicationShutdown, OnModuleDestroy, OnModuleInit } from '@nestjs/common';
import { APP_GUARD, DiscoveryModule, DiscoveryService } from '@nestjs/core';
import { CustomHeaders } from '../http/custom-headers.js';
import { HeaderWriter } from '../http/headers.js';
import { Limiter } from '../limiter/limiter.js';
import { DefaultDatabaseStore } from './default-database.store.js';
import { Edge } from './edge/edge.js';
import { Entrances, ENTRANCES_READY } from './edge/entrances.js';
import { GuardOverride, OverridableBinding } from './internals/guard-override.js';
import { START_UP_CHECKS } from './mistakes/index.js';
import type { RateLimitModuleOptions } from './options.js';
import { GATE, RateLimitGuard } from './rate-limit.guard.js';
import { RateLimitService } from './rate-limit.service.js';
import { RouteTable } from './routes/route-table.js';
import { parseModuleSettings, SETTINGS, type Settings } from './settings.js';
import { Gate } from './stages/gate.js';
import { LeadingGuard } from './stages/leading.guard.js';
import { Handshakes } from './transports/handshakes.js';
import { Transports, TRANSPORTS_READY } from './transports/transports.js';

/** The options of `RateLimitModule.forRootAsync`. */
export type RateLimitModuleAsyncOptions = ConfigurableModuleAsyncOptions<
  RateLimitModuleOptions,
  'createRateLimitOptions'
>;

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<RateLimitModuleOptions>()
    .setFactoryMethodName('createRateLimitOptions')
    .build();

function createLimiter(settings: Settings, discovery: DiscoveryService): Limiter {
  const storage = settings.storage === 'database' ? new DefaultDatabaseStore(discovery) : settings.storage;
  return new Limiter(settings, storage, new Logger('RateLimit'));
}

function createHeaderWriter(settings: Settings, { events }: Limiter): HeaderWriter {
  const logFault = (message: string): void => void events.emit('fault', message);
  return new HeaderWriter(settings, settings.headers && new CustomHeaders(settings.headers, logFault));
}

/** Opens the limiter when the app starts, and closes it when the app shuts down. */
@Injectable()
class Lifecycle implements OnModuleInit, OnModuleDestroy, OnApplicationShutdown {
  constructor(@Inject(Limiter) private readonly limiter: Limiter) {}

  onModuleInit(): Promise<void> {
    return this.limiter.open();
  }

  /**
   * Drains the limiter before the app closes its database connections. It stays open, since requests can still arrive.
   */
  onModuleDestroy(): Promise<void> {
    return this.limiter.drain();
  }

  onApplicationShutdown(): Promise<void> {
    return this.limiter.close();
  }
}

/** Binds the global guard, and provides `RateLimitService` to every module. */
@Global()
@Module({
  imports: [DiscoveryModule],
  providers: [
    { provide: SETTINGS, inject: [MODULE_OPTIONS_TOKEN], useFactory: parseModuleSettings },
    { provide: Limiter, inject: [SETTINGS, DiscoveryService], useFactory: createLimiter },
    { provide: HeaderWriter, inject: [SETTINGS, Limiter], useFactory: createHeaderWriter },
    { provide: GATE, inject: [Gate], useFactory: (gate: Gate) => gate.prepare() },
    { provide: APP_GUARD, useExisting: RateLimitGuard },
    ...[Lifecycle, RouteTable, Handshakes, Transports, RateLimitService],
    ...[Gate, LeadingGuard, RateLimitGuard, GuardOverride, OverridableBinding, Edge, Entrances],
    TRANSPORTS_READY,
    ENTRANCES_READY,
    ...START_UP_CHECKS,
  ],
  exports: [RateLimitService, RateLimitGuard, GATE, Limiter, RouteTable, SETTINGS],
})
export class RateLimitModule {
  /** Sets up rate limiting for the app. With no options, each IP gets 60 requests a minute, counted in memory. */
  static forRoot(options: RateLimitModuleOptions = {}): DynamicModule {
    return { ...ConfigurableModuleClass.register(options), module: RateLimitModule };
  }

  /** Takes the options from a factory or a class, which can inject other services. */
  static forRootAsync(options: RateLimitModuleAsyncOptions): DynamicModule {
    return { ...ConfigurableModuleClass.registerAsync(options), module: RateLimitModule };
  }
}
