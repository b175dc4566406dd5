import type * as Library from 'typeorm';

/**
 * TypeORM's exports. The files behind `storage: 'database'` are handed these and import only types, because
 * a bundler follows their imports in every app, even one without TypeORM.
 */
export type TypeOrm = Pick<
  typeof Library,
  'InstanceChecker' | 'MssqlParameter' | 'QueryRunnerAlreadyReleasedError' | 'Table'
>;
