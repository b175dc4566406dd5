// Nest has no public way to ask for a handler's whole path, so this reads the metadata that its router reads.
import { RequestMethod, type Type, VERSION_NEUTRAL, VersioningType } from '@nestjs/common';
import type { ApplicationConfig, ModulesContainer } from '@nestjs/core';

type Version = string | typeof VERSION_NEUTRAL;

/**
 * Returns the full paths of an HTTP handler: global prefix, version, and the module's, controller's and method's paths.
 */
export function calledPaths(
  { type, method }: { readonly type: Type; readonly method: object },
  config: ApplicationConfig,
  modules: ModulesContainer,
): string[] {
  const modulePath = modulePathOf(type, modules);
  const paths = pathsOn(type).flatMap((base) => pathsOn(method).map((end) => join(modulePath, base, end)));
  const verb = Reflect.getMetadata('method', method) as RequestMethod;
  const prefixOf = (path: string): string => (isExcluded(path, verb, config) ? '' : config.getGlobalPrefix());
  return versionSegments(type, method, config).flatMap((version) =>
    paths.map((path) => join(prefixOf(path), version, path)),
  );
}

function pathsOn(target: object): string[] {
  return [(Reflect.getMetadata('path', target) as string | string[] | undefined) ?? ''].flat();
}

/** Returns the path that `RouterModule` gave the controller's module, or an empty string. */
function modulePathOf(controller: Type, modules: ModulesContainer): string {
  const host = [...modules.values()].find(({ controllers }) => controllers.has(controller));
  return (host && Reflect.getMetadata(`__module_path__${modules.applicationId}`, host.metatype)) ?? '';
}

function versionSegments(type: Type, method: object, config: ApplicationConfig): string[] {
  const versioning = config.getVersioning();
  if (versioning?.type !== VersioningType.URI) return [''];
  const versionOn = (target: object): Version | Version[] | undefined =>
    Reflect.getMetadata('__version__', target);
  const versions = [
    versionOn(method) ?? versionOn(type) ?? versioning.defaultVersion ?? VERSION_NEUTRAL,
  ].flat();
  const prefix = versioning.prefix === false ? '' : (versioning.prefix ?? 'v');
  return versions.map((version) => (typeof version === 'string' ? prefix + version : ''));
}

function isExcluded(path: string, verb: RequestMethod, config: ApplicationConfig): boolean {
  const { exclude = [] } = config.getGlobalPrefixOptions();
  return exclude.some(
    ({ requestMethod, pathRegex }) =>
      [verb, RequestMethod.ALL].includes(requestMethod) && pathRegex.test(path),
  );
}

function join(...paths: string[]): string {
  return `/${paths.join('/').split('/').filter(Boolean).join('/')}`;
}
