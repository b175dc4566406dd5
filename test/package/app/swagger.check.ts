import assert from 'node:assert/strict';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { addRateLimitsToOpenApi } from 'nestjs-rate-limits/swagger';
import { test, withApp } from './harness.js';
import { ShopController } from './shop.controller.js';

test('Swagger: limited routes get a 429', () =>
  withApp({ controllers: [ShopController] }, async (_url, app) => {
    const document = SwaggerModule.createDocument(app, new DocumentBuilder().build());
    const { paths } = addRateLimitsToOpenApi(app, document);
    assert.deepEqual(
      Object.keys(paths).filter((path) => paths[path].get?.responses[429]),
      ['/products', '/search', '/orders', '/login/{password}'],
    );
  }));
