import { applyDecorators } from '@nestjs/common';
import { ApiSecurity, ApiUnauthorizedResponse } from '@nestjs/swagger';

/** Tells the API docs that a controller needs a key. `ApiKeyGuard` is what asks for it. */
export const ApiNeedsKey = (): ClassDecorator =>
  applyDecorators(
    ApiSecurity('key'),
    ApiUnauthorizedResponse({ description: 'The API key is missing or unknown.' }),
  );
