import { type DataSource, InstanceChecker } from 'typeorm';
import { invalid } from '../../core/errors.js';
import { DIALECT_NAMES, type DialectName, dialectOfDriver } from './dialects/detect.js';
import { sqlite } from './dialects/sqlite.js';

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
  if (typeof options !== 'object' || options === null) {
    throw invalid('options', options, PLACE, "Use an object, such as { tableName: 'rate_limits' }.");
  }

  const { tableName, createTable = true, dialect, ...others } = options;
  const [unknown] = Object.keys(others);
  if (unknown !== undefined) {
    throw invalid('option', unknown, PLACE, 'The options are tableName, createTable and dialect.');
  }
  if (tableName !== undefined && !(typeof tableName === 'string' && TABLE_NAME.test(tableName))) {
    const fix =
      'Use name or schema.name, each of up to 63 letters, digits, _ and -, starting with a letter or _.';
    throw invalid('tableName', tableName, PLACE, fix);
  }
  if (!['true', 'false'].includes(String(createTable))) {
    throw invalid('createTable', createTable, PLACE, 'Use true or false.');
  }
  if (dialect !== undefined && !DIALECT_NAMES.includes(dialect)) {
    throw invalid('dialect', dialect, PLACE, `Use one of ${DIALECT_NAMES.join(', ')}, or leave it out.`);
  }
  const isSqlite = dialectOfDriver(type) === sqlite;
  if (dialect !== undefined && dialect !== 'generic' && isSqlite !== (dialect === 'sqlite')) {
    throw invalid('dialect', dialect, PLACE, `It cannot work on a ${type} DataSource. Leave it out.`);
  }
  return { tableName, createTable: String(createTable) === 'true', dialect };
}
