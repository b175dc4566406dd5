import { readFileSync } from 'node:fs';

const manifest = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));

/** What users can import: `nestjs-rate-limits/redis` has the subpath `redis`, and the root has `''`. */
export const ENTRY_POINTS = Object.entries(manifest.exports)
  .filter(([, targets]) => targets.import)
  .map(([path, targets]) => ({
    subpath: path.slice(2),
    specifier: manifest.name + path.slice(1),
    file: targets.import,
  }));
