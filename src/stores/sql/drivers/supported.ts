import { oneOf, parseOption } from '../../../core/options.js';
import type { SqlDriver } from '../driver.js';

/** The list of drivers that ends each error message about a client of the wrong kind. */
export const SUPPORTED_DRIVERS =
  "The drivers are pgDriver(pool) for 'pg', mysql2Driver(pool) for 'mysql2', postgresJsDriver(sql) for 'postgres', and prismaDriver(prisma, dialect).";

const DIALECTS: readonly SqlDriver['dialect'][] = ['postgres', 'mysql', 'mariadb', 'sqlite'];

/** Throws a `RateLimitConfigError` unless `dialect` is one of `DIALECTS`. */
export function checkDialect(dialect: unknown, location: string): void {
  parseOption(oneOf(DIALECTS), 'dialect', dialect, location);
}
