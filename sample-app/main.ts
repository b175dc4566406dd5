import 'reflect-metadata';
import { randomBytes } from 'node:crypto';
import { NestFactory } from '@nestjs/core';
import { serveApiDocs } from './api-docs.js';
import { AppModule } from './app.module.js';

async function main(): Promise<void> {
  const { PORT = 3000, STORE_URL, TRUST_PROXY } = process.env;
  const adminPassword = randomBytes(12).toString('base64url');
  const app = await NestFactory.create(
    AppModule.forRoot({ adminPassword, storeUrl: STORE_URL, trustProxy: TRUST_PROXY }),
    { logger: ['fatal', 'error', 'warn', 'log'] },
  );
  serveApiDocs(app);
  await app.enableShutdownHooks().listen(PORT, '127.0.0.1');
  const url = await app.getUrl();

  console.log(`
Listening on ${url}. Try:

  The sixth login in a minute is refused (the right password is "wonderland")
    for i in 1 2 3 4 5 6; do curl -si ${url}/login -d 'username=alice&password=guess'; echo; done

  A plan's budget (free-key or pro-key), an export that costs 10 and runs two at a time, and what is left
    curl -i -H 'X-API-Key: free-key' ${url}/api/reports
    curl -i -H 'X-API-Key: free-key' -X POST ${url}/api/export
    curl -i -H 'X-API-Key: free-key' ${url}/api/quota

  A streamed answer, charged by its tokens to a monthly plan that warns at 80%, and the month's usage
    curl -iN -H 'X-API-Key: free-key' ${url}/api/completions -d 'prompt=one token for each word'
    curl -i -H 'X-API-Key: free-key' ${url}/api/usage

  Each strategy (fixed-window, sliding-window, token-bucket)
    curl -i ${url}/strategies/token-bucket

  A manual check: three texts to a number in ten minutes
    curl -i ${url}/sms -d 'phone=555-0100'

  Home        ${url}
  API docs    ${url}/docs
  Playground  ${url}/playground
  Dashboard   ${url}/admin/rate-limits  (user admin, password ${adminPassword})
`);
}

void main();
