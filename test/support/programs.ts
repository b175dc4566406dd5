import { existsSync, readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const binsUnder = (parent: string) =>
  existsSync(parent) ? readdirSync(parent).map((name) => join(parent, name, 'bin')) : [];

/** Looks on PATH, in Debian's places, and where `.ci/run` installs. `accepts` tells namesakes apart. */
export function findProgram(name: string, accepts?: (path: string) => boolean): string | undefined {
  return [
    ...(process.env.PATH ?? '').split(delimiter).filter(Boolean),
    '/usr/sbin',
    ...binsUnder('/usr/lib/postgresql').reverse(),
    ...binsUnder('/opt/rate-limits'),
  ]
    .map((directory) => join(directory, name))
    .find((path) => existsSync(path) && (accepts?.(path) ?? true));
}
