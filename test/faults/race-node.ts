// One process of the race: a Nest app that does what race.spec.ts tells it.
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

const steps = {
  async connect(place: Place, clockSkewMs: number) {
    skewMs = clockSkewMs;
    complaints = [];
    connection = await connect(place.target, place.url, { store: place.store });
  },

  async start() {
    const module = RateLimitModule.forRoot({ storage: connection!.store, storeTimeoutMs: 30_000 });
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
process.on('disconnect', () => process.exit());
