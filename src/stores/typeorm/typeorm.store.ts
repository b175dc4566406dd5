import type { DataSource } from 'typeorm';
import * as typeorm from 'typeorm';
import { BaseSqlStore } from '../sql/base-sql-store.js';
import type { TypeOrmStoreOptions } from './options.js';
import { typeOrmSource } from './typeorm.source.js';

/**
 * Keeps budgets in one table of a SQL database, exactly, however many processes share it. It borrows at
 * most two of the `DataSource`'s connections: one for checks and one for housekeeping.
 */
export class TypeOrmStore extends BaseSqlStore {
  constructor(dataSource: DataSource, options: TypeOrmStoreOptions = {}) {
    super(typeOrmSource(typeorm, dataSource, options));
  }
}
