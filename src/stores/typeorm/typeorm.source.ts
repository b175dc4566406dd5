import type { DataSource } from 'typeorm';
import { BaseSqlStore } from '../sql/base-sql-store.js';
import type { SqlSource } from '../sql/set-up.js';
import type { TypeOrm } from './library.js';
import { LOCATION, resolveOptions, type TypeOrmStoreOptions } from './options.js';
import { typeOrmDriver } from './typeorm.driver.js';
import { typeOrmSchema } from './typeorm.schema.js';

export function typeOrmSource(
  typeorm: TypeOrm,
  dataSource: DataSource,
  given: TypeOrmStoreOptions,
): SqlSource {
  const options = resolveOptions(typeorm, dataSource, given);
  return {
    driver: typeOrmDriver(typeorm, dataSource),
    schema: () => typeOrmSchema(typeorm, dataSource, options.tableName),
    options,
    location: LOCATION,
  };
}

/** A `TypeOrmStore` with the default options, for a caller that has loaded TypeORM itself. */
export class DefaultTypeOrmStore extends BaseSqlStore {
  constructor(typeorm: TypeOrm, dataSource: DataSource) {
    super(typeOrmSource(typeorm, dataSource, {}));
  }
}
