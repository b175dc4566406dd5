import { type DataSource, InstanceChecker } from 'typeorm';
import { invalid } from '../../core/errors.js';
import { flag, oneOf, parseOptions, type Parsers } from '../../core/options.js';
import { canSpeak, DIALECT_NAMES, type DialectName } from './dialects/detect.js';

/** Options of `TypeOrmStore`. */
export interface TypeOrmStoreOptions {
  /** A name, or `schema.name`. Default: `rate_limits`, after the `DataSource`'s `entityPrefix`. */
  readonly tableName?: string;
  /** Whether to create a missing table. Default: `true`. */
  readonly createTable?: boolean;
  /** Whose SQL to speak. Default: detected from the `DataSource`. */
  readonly dialect?: DialectName;
}

const PLACE = 'new TypeOrmStore()';
const TABLE_NAME = /^([a-z_][\w-]{0,62}\.)?[a-z_][\w-]{0,62}$/i;

const PARSERS: Parsers<TypeOrmStoreOptions> = {
  tableName: (value, reject) =>
    typeof value === 'string' && TABLE_NAME.test(value)
      ? value
      : reject(
          'Use name or schema.name, each of up to 63 letters, digits, _ and -, starting with a letter or _.',
        ),
  createTable: flag,
  dialect: oneOf(DIALECT_NAMES),
};

/** Checks the arguments of `new TypeOrmStore()`, and fills in defaults. */
export function resolveOptions(dataSource: DataSource, options: TypeOrmStoreOptions): TypeOrmStoreOptions {
  if (!InstanceChecker.isDataSource(dataSource)) {
    // Only its kind is shown: connection options and URLs hold passwords.
    const kind: unknown = dataSource && Object(dataSource).constructor?.name;
    throw invalid('dataSource', kind, PLACE, 'Pass a TypeORM DataSource, such as new DataSource({ ... }).');
  }
  const { type } = dataSource.options;
  if (type === 'mongodb') {
    throw invalid('DataSource type', type, PLACE, 'Use the DataSource of a SQL database, or a RedisStore.');
  }

  const parsed = parseOptions(PARSERS, options, PLACE);
  if (parsed.dialect && !canSpeak(type, parsed.dialect)) {
    throw invalid('dialect', parsed.dialect, PLACE, `It cannot work on a ${type} DataSource. Leave it out.`);
  }
  return { createTable: true, ...parsed };
}
