import { ApiBody } from '@nestjs/swagger';

/** Tells the API docs of a JSON body whose fields are all strings, and fills it in with this example. */
export function ApiJsonBody(example: Record<string, string>): MethodDecorator {
  const fields = Object.entries(example).map(([name, value]) => [name, { type: 'string', example: value }]);
  return ApiBody({
    schema: { type: 'object', required: Object.keys(example), properties: Object.fromEntries(fields) },
  });
}
