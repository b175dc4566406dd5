import type { INestApplication } from '@nestjs/common';
import { DocumentBuilder, type OpenAPIObject, SwaggerModule } from '@nestjs/swagger';
import { addRateLimitsToOpenApi, type OpenApiLimit } from 'nestjs-rate-limits/swagger';
import { PLANS } from './accounts/accounts.service.js';
import { TEXTS_PER_NUMBER } from './routes/sms.controller.js';

const TITLE = 'Rate limits sample app';

const planRows = Object.entries(PLANS).map(
  ([name, { requestsPerHour, tokensPerMonth }]) =>
    `- \`${name}-key\` has ${requestsPerHour.toLocaleString('en-US')} units an hour (plan), and ` +
    `${tokensPerMonth.toLocaleString('en-US')} tokens a month (tokens).`,
);

const INTRODUCTION = [
  'A small API that nestjs-rate-limits protects. Open a route to see its limits, and try it out until it ' +
    'answers 429. The X-RateLimit headers of each answer show what is left.',
  'The routes under /api need a key. Press **Authorize**, and enter one of these:',
  planRows.join('\n'),
  '[Home](/) · [Playground](/playground) · [Dashboard](/admin/rate-limits)',
].join('\n\n');

/** Serves Swagger UI at /docs, with each route's limits, headers and 429. */
export function serveApiDocs(app: INestApplication): void {
  const config = new DocumentBuilder()
    .setTitle(TITLE)
    .setDescription(INTRODUCTION)
    .addApiKey({ type: 'apiKey', in: 'header', name: 'X-API-Key', description: 'free-key or pro-key' }, 'key')
    .addBasicAuth({ type: 'http', description: 'admin, and the password that the app printed' }, 'admin')
    .build();
  const createDocument = (): OpenAPIObject =>
    withSmsLimit(addRateLimitsToOpenApi(app, SwaggerModule.createDocument(app, config)));
  SwaggerModule.setup('docs', app, createDocument, {
    customSiteTitle: TITLE,
  });
}

/** Adds the limit that the handler of /sms checks itself, which `addRateLimitsToOpenApi` cannot see. */
function withSmsLimit(document: OpenAPIObject): OpenAPIObject {
  const { maxRequests, windowSeconds } = TEXTS_PER_NUMBER;
  const operation = document.paths['/sms'].post as { description?: string; 'x-rate-limits'?: OpenApiLimit[] };
  operation.description += `\n- ${maxRequests} requests per ${windowSeconds / 60} minutes for each phone number (manual).`;
  operation['x-rate-limits']?.push({ policy: 'manual', cost: 1, ...TEXTS_PER_NUMBER });
  return document;
}
