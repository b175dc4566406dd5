import type { INestApplication } from '@nestjs/common';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { addRateLimitsToOpenApi } from 'nestjs-rate-limits/swagger';

/** Serves Swagger UI at /docs, with each route's limits, headers and 429. */
export function serveApiDocs(app: INestApplication): void {
  const config = new DocumentBuilder()
    .setTitle('Sample app')
    .addApiKey({ type: 'apiKey', in: 'header', name: 'X-API-Key', description: 'free-key or pro-key' }, 'key')
    .addSecurityRequirements('key')
    .build();
  SwaggerModule.setup('docs', app, () =>
    addRateLimitsToOpenApi(app, SwaggerModule.createDocument(app, config)),
  );
}
