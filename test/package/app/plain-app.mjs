// An app that needs no compiler. Its limit has a period, so that every dependency of the package is loaded.
import 'reflect-metadata';
import { Controller, Get } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RateLimitModule } from 'nestjs-rate-limits';

class Routes {
  get() {}
}
Get()(Routes.prototype, 'get', Object.getOwnPropertyDescriptor(Routes.prototype, 'get'));
Controller()(Routes);

const imports = [
  RateLimitModule.forRoot({ maxRequests: 1, period: 'month', clock: () => Date.UTC(2030, 0) }),
];
const app = await NestFactory.create(
  { module: class {}, imports, controllers: [Routes] },
  { logger: ['error'] },
);
await app.listen(0, '127.0.0.1');
const send = async () => (await fetch(await app.getUrl(), { headers: { connection: 'close' } })).status;
console.log('Statuses:', await send(), await send());
await app.close();
