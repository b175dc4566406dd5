import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { describeNeeding } from './left-out.js';

const ORMS = join(__dirname, '../orms');

/** Loads a package that is installed in test/orms. */
export const requireOrm = createRequire(join(ORMS, 'package.json'));

/** A describe block that needs `npm ci --prefix test/orms && npm run generate --prefix test/orms`. */
export function describeWithOrms(title: string, body: () => void): void {
  describeNeeding('test/orms', () => existsSync(join(ORMS, 'node_modules/.generated')), title, body);
}

const ADAPTERS = {
  postgresql: (url: string) => new (requireOrm('@prisma/adapter-pg').PrismaPg)({ connectionString: url }),
  mysql: (url: string) => new (requireOrm('@prisma/adapter-mariadb').PrismaMariaDb)(url),
  sqlite: (url: string) =>
    new (requireOrm('@prisma/adapter-better-sqlite3').PrismaBetterSqlite3)({
      url,
      // The packages of test/orms are not compiled.
      nativeBinding: join(ORMS, '../native/node_modules/better-sqlite3/build/Release/better_sqlite3.node'),
    }),
};

/** A client that was generated from the manual's model. */
export function newPrismaClient(provider: keyof typeof ADAPTERS, url: string) {
  const { PrismaClient } = requireOrm(`./node_modules/.generated/${provider}`);
  return new PrismaClient({ adapter: ADAPTERS[provider](url) });
}
