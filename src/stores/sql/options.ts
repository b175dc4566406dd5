import { flag, type Parsers } from '../../core/options.js';

/** Options of every SQL store. */
export interface SqlStoreOptions {
  /** The table's name, or `schema.name`. Default: `rate_limits`, on TypeORM after the `DataSource`'s `entityPrefix`. */
  readonly tableName?: string;
  /** Whether to create a missing table. Default: `true`. */
  readonly createTable?: boolean;
  /**
   * With `false`, PostgreSQL answers before a commit has reached the disk. Decisions stay exact, but a crash
   * of the database can lose its last moments of charges. Default: `true`.
   */
  readonly durable?: boolean;
}

export const DEFAULT_TABLE_NAME = 'rate_limits';

const TABLE_NAME = /^([a-z_][\w-]{0,62}\.)?[a-z_][\w-]{0,62}$/i;

export const SQL_OPTION_PARSERS: Parsers<SqlStoreOptions> = {
  tableName: (value, reject) =>
    typeof value === 'string' && TABLE_NAME.test(value)
      ? value
      : reject(
          'Use name or schema.name, each of up to 63 letters, digits, _ and -, starting with a letter or _.',
        ),
  createTable: flag,
  durable: flag,
};
