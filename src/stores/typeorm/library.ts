import type * as Library from 'typeorm';

/**
 * The TypeORM exports that the store needs. The files behind `storage: 'database'` get them as a parameter and import
 * only types, because a bundler follows those files' imports even in an app without TypeORM.
 */
export type TypeOrm = Pick<
  typeof Library,
  'InstanceChecker' | 'MssqlParameter' | 'QueryRunnerAlreadyReleasedError' | 'Table'
>;
