import { parseOptions } from '../../core/options.js';
import { wrongClient } from '../wrong-client.js';
import { BaseSqlStore } from './base-sql-store.js';
import type { SqlDriver } from './driver.js';
import { checkDialect, SUPPORTED_DRIVERS } from './drivers/supported.js';
import { SQL_OPTION_PARSERS, type SqlStoreOptions } from './options.js';
import { plainSchema } from './schema.js';

const LOCATION = 'new SqlStore()';

/**
 * Keeps budgets in one table of a SQL database, exactly, through the client that the app already has. It
 * borrows at most two connections, and reads and writes the same rows as `TypeOrmStore`.
 */
export class SqlStore extends BaseSqlStore {
  constructor(driver: SqlDriver, options: SqlStoreOptions = {}) {
    if (typeof driver?.connect !== 'function' || !driver.dialect)
      throw wrongClient('driver', driver, LOCATION, `Wrap your client in a driver. ${SUPPORTED_DRIVERS}`);
    checkDialect(driver.dialect, LOCATION);
    const parsed = parseOptions(SQL_OPTION_PARSERS, options, LOCATION);
    super({
      driver,
      schema: () => plainSchema(driver, parsed.tableName),
      options: parsed,
      location: LOCATION,
    });
  }
}
