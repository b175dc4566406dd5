import { existsSync, readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const PREFIX = '/opt/rate-limits';

const binsUnder = (parent: string) =>
  existsSync(parent) ? readdirSync(parent).map((name) => join(parent, name, 'bin')) : [];

/** A program of the oldest supported version of an engine, which `.ci/run` installs. */
export function findOldest(engine: string, name: string): string | undefined {
  return [join(PREFIX, `${engine}-oldest`, 'bin', name)].find(existsSync);
}

/** Looks on PATH, in Debian's places, and where `.ci/run` installs. `accepts` tells namesakes apart. */
export function findProgram(name: string, accepts?: (path: string) => boolean): string | undefined {
  return [
    ...(process.env.PATH ?? '').split(delimiter).filter(Boolean),
    '/usr/sbin',
    ...binsUnder('/usr/lib/postgresql').reverse(),
    ...binsUnder(PREFIX).filter((directory) => !directory.includes('-oldest')),
  ]
    .map((directory) => join(directory, name))
    .find((path) => existsSync(path) && (accepts?.(path) ?? true));
}
