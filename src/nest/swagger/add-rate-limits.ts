import type { INestApplication } from '@nestjs/common';
import type { OpenAPIObject } from '@nestjs/swagger';
import type { Limit } from '../../core/policy.js';
import { RouteTable } from '../routes/route-table.js';
import { SETTINGS, type Settings } from '../settings.js';
import { extensionOf, type OpenApiLimit } from './limits.js';
import { matchOperations } from './operations.js';
import { BODY_SCHEMA, BODY_SCHEMA_NAME, responsesWithLimits } from './responses.js';
import { describeLimits } from './words.js';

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

  const table = app.get(RouteTable);
  const atEdge = enforced(table.edgeLimits);
  for (const { operation, route } of matchOperations(app, document, table.routes)) {
    const limits = enforced(route.limits);
    const entries = [
      ...atEdge.map((limit): OpenApiLimit => ({ ...extensionOf(limit), edge: true })),
      ...limits.map(extensionOf),
    ];
    if (entries.length === 0) continue;
    const summary = describeLimits(entries);
    if (!operation.description?.includes(summary))
      operation.description = [operation.description, summary].filter(Boolean).join('\n\n');
    operation['x-rate-limits'] ??= entries;
    operation.responses = responsesWithLimits(operation.responses, [...atEdge, ...limits], settings);
    ((document.components ??= {}).schemas ??= {})[BODY_SCHEMA_NAME] ??= structuredClone(BODY_SCHEMA);
  }
  return document;
}

function enforced(limits: readonly Limit[]): Limit[] {
  return limits.filter(({ shadow }) => !shadow);
}
