import type { INestApplication } from '@nestjs/common';
import type { OpenAPIObject } from '@nestjs/swagger';
import { RateLimitConfigError } from '../../core/errors.js';
import type { Limit } from '../../core/policy.js';
import { RouteTable } from '../routes/route-table.js';
import { SETTINGS, type Settings } from '../settings.js';
import { extensionOf, type OpenApiLimit } from './limits.js';
import { matchOperations } from './operations.js';
import { BODY_SCHEMA, BODY_SCHEMA_NAME, responsesWithLimits } from './responses.js';
import { skipsOperation } from './skips.js';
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
  const settings = app.get<Settings | null>(SETTINGS);
  // In preview mode Nest runs no factory, so the module's options are unknown.
  if (!settings) {
    throw new RateLimitConfigError(
      'addRateLimitsToOpenApi cannot read the limits of an app made with preview: true, because Nest creates no ' +
        'providers there. Create the app without preview. It does not need to listen.',
    );
  }
  if (!settings.enabled) return document;

  const table = app.get(RouteTable);
  for (const { operation, route, line } of matchOperations(app, document, table.routes)) {
    const applies = (limit: Limit): boolean => !limit.shadow && skipsOperation(limit, line) !== true;
    const atEdge = table.edgeLimits.filter(applies);
    const limits = [...atEdge, ...route.limits.filter(applies)];
    if (limits.length === 0) continue;
    const entries = limits.map((limit, index): OpenApiLimit => ({
      ...extensionOf(limit),
      ...(index < atEdge.length && { edge: true }),
    }));
    const summary = describeLimits(
      limits.map((limit, index) => ({
        ...entries[index],
        hasSkip: limit.skip !== undefined,
        maySkipHere: skipsOperation(limit, line) === undefined,
        // Nothing declares that a handler settles its cost, so its source is the only sign.
        maySettle: String(route.method).includes('.settle('),
      })),
    );
    if (!operation.description?.includes(summary))
      operation.description = [operation.description, summary].filter(Boolean).join('\n\n');
    operation['x-rate-limits'] ??= entries;
    operation.responses = responsesWithLimits(operation.responses, limits, settings);
    ((document.components ??= {}).schemas ??= {})[BODY_SCHEMA_NAME] ??= structuredClone(BODY_SCHEMA);
  }
  return document;
}
