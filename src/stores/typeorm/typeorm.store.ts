import type { DataSource } from 'typeorm';
import { BaseSqlStore } from '../sql/base-sql-store.js';
import { PLACE, resolveOptions, type TypeOrmStoreOptions } from './options.js';
import { typeOrmDriver } from './typeorm.driver.js';
import { typeOrmSchema } from './typeorm.schema.js';

/**
 * Keeps budgets in one table of a SQL database, exactly, however many processes share it. It borrows at
 * most two of the `DataSource`'s connections: one for checks and one for housekeeping.
 */
export class TypeOrmStore extends BaseSqlStore {
  constructor(dataSource: DataSource, options: TypeOrmStoreOptions = {}) {
    const resolved = resolveOptions(dataSource, options);
    super({
      driver: typeOrmDriver(dataSource),
      schema: () => typeOrmSchema(dataSource, resolved.tableName),
      options: resolved,
      place: PLACE,
    });
  }
}
