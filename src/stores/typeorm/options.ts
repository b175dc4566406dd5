import type { DataSource } from 'typeorm';
import { invalid } from '../../core/errors.js';
import { oneOf, parseOptions, type Parsers } from '../../core/options.js';
import { canSpeak, DIALECT_NAMES, type DialectName } from '../sql/dialects/detect.js';
import { SQL_OPTION_PARSERS, type SqlStoreOptions } from '../sql/options.js';
import { wrongClient } from '../wrong-client.js';
import type { TypeOrm } from './library.js';

/** Options of `TypeOrmStore`. */
export interface TypeOrmStoreOptions extends SqlStoreOptions {
  /** The SQL dialect to use. Default: detected from the `DataSource`. */
  readonly dialect?: DialectName;
}

export const LOCATION = 'new TypeOrmStore()';

const { tableName, createTable, durable } = SQL_OPTION_PARSERS;
const PARSERS: Parsers<TypeOrmStoreOptions> = {
  tableName,
  createTable,
  dialect: oneOf(DIALECT_NAMES),
  durable,
};

/**
 * Checks the arguments of `new TypeOrmStore()`.
 * @internal
 */
export function resolveOptions(
  { InstanceChecker }: TypeOrm,
  dataSource: DataSource,
  options: TypeOrmStoreOptions,
): TypeOrmStoreOptions {
  if (!InstanceChecker.isDataSource(dataSource))
    throw wrongClient(
      'dataSource',
      dataSource,
      LOCATION,
      'Pass a TypeORM DataSource, such as new DataSource({ ... }).',
    );
  const { type } = dataSource.options;
  if (type === 'mongodb') {
    throw invalid(
      'DataSource type',
      type,
      LOCATION,
      "Use the DataSource of a SQL database, or MongoStore from 'nestjs-rate-limits/mongodb'.",
    );
  }

  const parsed = parseOptions(PARSERS, options, LOCATION);
  if (parsed.dialect && !canSpeak(type, parsed.dialect)) {
    throw invalid(
      'dialect',
      parsed.dialect,
      LOCATION,
      `It cannot work on a ${type} DataSource. Leave it out.`,
    );
  }
  return parsed;
}
