import type { INestApplication } from '@nestjs/common';
import type { OpenAPIObject } from '@nestjs/swagger';
import { RouteTable } from '../routes/route-table.js';
import { SETTINGS, type Settings } from '../settings.js';
import { describeLimits, extensionOf } from './limits.js';
import { matchOperations } from './operations.js';
import { BODY_SCHEMA, BODY_SCHEMA_NAME, responsesWithLimits } from './responses.js';

/**
 * Adds each limited route's limits, rate limit headers and 429 response to a document that
 * `SwaggerModule.createDocument` made for `app`. What the document already says is kept.
 * @returns the same document
 */
export function addRateLimitsToOpenApi<Document extends OpenAPIObject>(
  app: INestApplication,
  document: Document,
): Document {
  const settings = app.get<Settings>(SETTINGS);
  if (!settings.enabled) return document;

  for (const { operation, route } of matchOperations(app, document, app.get(RouteTable).routes)) {
    const limits = route.limits.filter(({ shadow }) => !shadow);
    if (limits.length === 0) continue;
    const summary = describeLimits(limits);
    if (!operation.description?.includes(summary))
      operation.description = [operation.description, summary].filter(Boolean).join('\n\n');
    operation['x-rate-limits'] ??= limits.map(extensionOf);
    operation.responses = responsesWithLimits(operation.responses, limits, settings);
    ((document.components ??= {}).schemas ??= {})[BODY_SCHEMA_NAME] ??= structuredClone(BODY_SCHEMA);
  }
  return document;
}
