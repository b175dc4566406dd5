import type { INestApplication, Type } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { DocumentBuilder, type OpenAPIObject, SwaggerModule } from '@nestjs/swagger';
import type { Route } from '../routes/route.js';
import type { RequestLine } from './skips.js';

export type Operation = NonNullable<OpenAPIObject['paths'][string]['get']> & { 'x-rate-limits'?: unknown };

/** An OpenAPI operation, and the route that serves it. */
export interface Match {
  readonly operation: Operation;
  readonly route: Route;
  /**
   * The operation's method and URL. Undefined if the URL has parameters, or the document leaves out the global prefix.
   */
  readonly line?: RequestLine;
}

/** The operations at each `method path`. There can be several, if handlers differ only by host or version header. */
type Survey = Map<string, Match[]>;

type Metadata = readonly [target: object, key: string, value: unknown];

/** The metadata keys that `@ApiSecurity()` and `@ApiOperation()` set. */
const SECURITY = 'swagger/apiSecurity';
const OPERATION = 'swagger/apiOperation';

/**
 * Finds the route behind each operation of a document. The app can choose any operation ids, and paths depend on
 * prefixes, versions and modules, so this asks Swagger itself where it puts each handler.
 */
export function matchOperations(
  app: INestApplication,
  document: OpenAPIObject,
  routes: readonly Route[],
): Match[] {
  const operations = operationsOf(document);
  const matchIn = (survey: Survey): Match[] =>
    operations.flatMap(([endpoint, operation]) => {
      const candidates = survey.get(endpoint) ?? [];
      const found =
        candidates.findLast((each) => each.operation.operationId === operation.operationId) ??
        candidates.at(-1);
      return found ? { ...found, operation } : [];
    });

  const httpRoutes = routes.filter(({ kind }) => kind === 'http');
  const prefixed = matchIn(surveyApp(app, httpRoutes, false));
  if (prefixed.length === operations.length) return prefixed;
  const unprefixed = matchIn(surveyApp(app, httpRoutes, true));
  return unprefixed.length > prefixed.length ? unprefixed : prefixed;
}

/**
 * Finds out at which method and path Swagger puts each route. It temporarily marks every class and method with a unique
 * security requirement, builds a throwaway document for each module, and reads both marks from each operation.
 */
function surveyApp(app: INestApplication, routes: readonly Route[], ignoreGlobalPrefix: boolean): Survey {
  const targets = [...new Set<object>(routes.flatMap(({ type, method }) => [type, method]))];
  const marks = targets.flatMap((target, index): Metadata[] => [
    [target, SECURITY, [{ [index]: [] }]],
    // Keep only the id of `@ApiOperation()`, because its own `security` would replace the marks.
    [target, OPERATION, pickId(Reflect.getMetadata(OPERATION, target))],
  ]);
  const modules = [...app.get(ModulesContainer).values()].filter(({ controllers }) => controllers.size > 0);
  const config = new DocumentBuilder().build();
  const documents = withMetadata(marks, () =>
    [...new Set<Type>(modules.map(({ metatype }) => metatype))].map((module) =>
      SwaggerModule.createDocument(app, config, { include: [module], ignoreGlobalPrefix }),
    ),
  );

  const survey: Survey = new Map();
  for (const [endpoint, operation] of documents.flatMap(operationsOf)) {
    const marked = (operation.security ?? []).flatMap(Object.keys).map((index) => targets[Number(index)]);
    const route = routes.find(({ type, method }) => marked.includes(type) && marked.includes(method));
    const line = ignoreGlobalPrefix ? undefined : requestLineOf(endpoint);
    if (route) survey.set(endpoint, [...(survey.get(endpoint) ?? []), { operation, route, line }]);
  }
  return survey;
}

function requestLineOf(endpoint: string): RequestLine | undefined {
  const [method, url] = endpoint.split(' ');
  return url.includes('{') ? undefined : { method: method.toUpperCase(), url };
}

function pickId({ operationId }: Partial<Operation> = {}): Partial<Operation> {
  return operationId ? { operationId } : {};
}

/** Replaces metadata for as long as `run` runs. */
function withMetadata<T>(entries: readonly Metadata[], run: () => T): T {
  const originals = entries.map(([target, key]): Metadata => [
    target,
    key,
    Reflect.getOwnMetadata(key, target),
  ]);
  entries.forEach(setMetadata);
  try {
    return run();
  } finally {
    originals.forEach(setMetadata);
  }
}

function setMetadata([target, key, value]: Metadata): void {
  if (value === undefined) Reflect.deleteMetadata(key, target);
  else Reflect.defineMetadata(key, value, target);
}

function operationsOf({ paths }: OpenAPIObject): [endpoint: string, operation: Operation][] {
  return Object.entries(paths).flatMap(([path, item]) =>
    Object.entries(item)
      .filter(([, operation]) => operation?.responses)
      .map(([method, operation]): [string, Operation] => [`${method} ${path}`, operation]),
  );
}
