// A Nest app in a process of its own, which does what a test tells it through nodes.ts.
import type { INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RateLimitModule, RateLimitService } from 'nestjs-rate-limits';
import type { Place } from '../support/engines.js';
import { connect, type Connection } from '../support/stores.js';

const LANES = 6;

let skewMs = 0;
const trueNow = Date.now;
Date.now = () => trueNow() + skewMs;

let connection: Connection | undefined;
let app: INestApplicationContext | undefined;
let complaints: string[] = [];
const complain = (message: unknown) => void complaints.push(String(message));
const exit = () => process.exit();

const steps = {
  async connect(place: Place, clockSkewMs: number) {
    skewMs = clockSkewMs;
    complaints = [];
    connection = await connect(place.target, place.url, { store: place.store });
  },

  async start(storeTimeoutMs = 30_000) {
    const module = RateLimitModule.forRoot({
      storage: connection?.store,
      storeTimeoutMs,
      logRefusals: false,
    });
    app = await NestFactory.createApplicationContext(module, {
      abortOnError: false,
      logger: { log() {}, warn: complain, error: complain },
    });
  },

  /** Makes one check for each entry of `clients`, several at a time. */
  async check(method: 'consume' | 'peek', clients: string[], limits: any) {
    const service = app!.get(RateLimitService);
    const queue = clients.values();
    const decisions: object[] = [];
    const lane = async () => {
      for (const client of queue) decisions.push({ client, ...(await service[method](client, limits)) });
    };
    await Promise.all(Array.from({ length: LANES }, lane));
    return decisions;
  },

  complaints: () => complaints,

  /** Suspends this process when its next batch has locked its rows and is about to commit. */
  freezeBeforeCommit() {
    const { logger } = connection!.dataSource!;
    logger.logQuery = (query) => {
      if (!/^COMMIT/m.test(query)) return;
      logger.logQuery = () => {};
      process.kill(process.pid, 'SIGSTOP');
    };
  },

  /** From here on, the process ends only when nothing keeps it alive. */
  async letGo(closesApp: boolean) {
    process.off('disconnect', exit);
    if (closesApp) await app!.close();
    await connection?.close();
  },

  async stop() {
    await app?.close();
    await connection?.close();
    app = connection = undefined;
  },
};

export type Step = keyof typeof steps;

process.on('message', async ([step, ...args]: [Step, ...unknown[]]) => {
  try {
    process.send!({ value: await Reflect.apply(steps[step], steps, args) });
  } catch (error) {
    process.send!({ error: (error as Error).stack });
  }
});
process.on('disconnect', exit);
