import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

/** An entry point of this checkout's build, or of the package in the contestant's `packageFolder`. */
export function load({ packageFolder }, subpath = '') {
  const { resolve } = createRequire(packageFolder ? `${packageFolder}/package.json` : import.meta.url);
  return import(pathToFileURL(resolve(`nestjs-rate-limits${subpath}`)));
}
