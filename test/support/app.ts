import type { INestApplication, LoggerService, ModuleMetadata } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { RateLimitModule, type RateLimitModuleOptions, RateLimitService } from 'nestjs-rate-limits';
import { ManualClock } from 'nestjs-rate-limits/testing';
import supertest from 'supertest';

export const PLATFORMS = ['express', 'fastify'] as const;
export type Platform = (typeof PLATFORMS)[number];

export interface AppOptions extends ModuleMetadata {
  platform?: Platform;
  /** Runs before the app starts, as the lines of a `main.ts` do. */
  configure?: (app: INestApplication) => unknown;
}

const running: { close(): Promise<void> }[] = [];

// Importing this file is enough: whatever a test starts here is closed after it.
afterEach(async () => {
  for (const app of running.splice(0).reverse()) await app.close();
});

function recordLogs() {
  const logs: string[] = [];
  const record = (level: string) => (message: unknown, context?: unknown, stackContext?: unknown) => {
    if (level !== 'log' || [context, stackContext].includes('RateLimit')) logs.push(`${level}: ${message}`);
  };
  const logger: LoggerService = { log: record('log'), warn: record('warn'), error: record('error') };
  return { logs, logger };
}

async function compile(options: RateLimitModuleOptions | null, metadata: ModuleMetadata) {
  const clock = new ManualClock();
  const { logs, logger } = recordLogs();
  const limiter = options ? [RateLimitModule.forRoot({ clock: clock.now, ...options })] : [];
  const module = await Test.createTestingModule({
    ...metadata,
    imports: [...limiter, ...(metadata.imports ?? [])],
  })
    .setLogger(logger)
    .compile();
  return { module, clock, logs, service: module.get(RateLimitService) };
}

/** The module with no server. It runs on the returned manual clock, unless given `clock: undefined`. */
export async function startService(
  options: RateLimitModuleOptions | null = {},
  metadata: ModuleMetadata = {},
) {
  const started = await compile(options, metadata);
  running.push(started.module);
  await started.module.init();
  return started;
}

/** An app that listens on a free loopback port. With `null` for options, `imports` must bring the module. */
export async function startApp(
  options: RateLimitModuleOptions | null = {},
  { platform = 'express', configure, ...metadata }: AppOptions = {},
) {
  const { module, ...started } = await compile(options, metadata);
  const app =
    platform === 'fastify'
      ? module.createNestApplication(new FastifyAdapter({ forceCloseConnections: true }))
      : module.createNestApplication({ forceCloseConnections: true });
  running.push(app);
  await configure?.(app);
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  return { ...started, app, url, http: supertest(url) };
}

/** A microservice with no HTTP server, listening. */
export async function startMicroservice(
  options: RateLimitModuleOptions,
  metadata: ModuleMetadata,
  transport: object,
) {
  const { module, ...started } = await compile(options, metadata);
  const microservice = module.createNestMicroservice(transport);
  running.push(microservice);
  await microservice.listen();
  return started;
}

/** The statuses of `count` requests, sent one after another. */
export async function statusesOf(count: number, send: (index: number) => PromiseLike<{ status: number }>) {
  const statuses: number[] = [];
  for (let index = 0; index < count; index++) statuses.push((await send(index)).status);
  return statuses;
}
