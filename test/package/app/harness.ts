import assert from 'node:assert/strict';
import { test as nodeTest } from 'node:test';
import { ConsoleLogger, type INestApplication, type ModuleMetadata } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { RateLimitModule, type RateLimitModuleOptions } from 'nestjs-rate-limits';
import { ManualClock } from 'nestjs-rate-limits/testing';

type TestFunction = (name: string, body: () => Promise<void>) => unknown;

/** jest's under jest, and otherwise Node's. */
export const test = (globalThis as { test?: TestFunction }).test ?? (nodeTest as TestFunction);

export interface Setup extends ModuleMetadata {
  /** Changes to: two requests a minute, by a clock that stands still. */
  readonly options?: RateLimitModuleOptions;
  /** Default: Express. */
  readonly platform?: () => AbstractHttpAdapter;
  /** Runs before the app starts. */
  readonly configure?: (app: INestApplication) => unknown;
}

export const NOW_MS = Date.UTC(2030, 0, 1);

/** Serves an app on loopback while `use` runs. */
export async function withApp(
  { options, platform, configure, imports = [], ...metadata }: Setup,
  use: (url: string, app: INestApplication) => Promise<void>,
): Promise<void> {
  const limiter = RateLimitModule.forRoot({ maxRequests: 2, clock: new ManualClock(NOW_MS).now, ...options });
  const warnings: string[] = [];
  const logger = Object.assign(new ConsoleLogger(), {
    log() {},
    warn: (text: string) => warnings.push(text),
  });
  const module = await Test.createTestingModule({ ...metadata, imports: [...imports, limiter] })
    .setLogger(logger)
    .compile();
  // This release of Nest has every internal that the app needs.
  assert.deepEqual(
    warnings.filter((text) => text.startsWith('Cannot find')),
    [],
  );
  const app = platform ? module.createNestApplication(platform()) : module.createNestApplication();
  app.useLogger(['error']);
  try {
    await configure?.(app);
    await app.listen(0, '127.0.0.1');
    await use(await app.getUrl(), app);
  } finally {
    await app.close();
  }
}

/** Without keep-alive, which would hold up the closing of an app. */
export function get(url: string, headers: Record<string, string> = {}): Promise<Response> {
  return fetch(url, { headers: { ...headers, connection: 'close' } });
}

/** Makes one request for each status expected. */
export async function assertStatuses(url: string, expected: number[], headers?: Record<string, string>) {
  const statuses: number[] = [];
  while (statuses.length < expected.length) statuses.push((await get(url, headers)).status);
  assert.deepEqual(statuses, expected);
}
