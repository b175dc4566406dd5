import type { Engine } from '../engine.js';
import type { Dialect } from './dialect.js';
import { generic } from './generic.js';
import { h2 } from './h2.js';
import { mssql } from './mssql.js';
import { mysql } from './mysql.js';
import { basicMysql } from './mysql-basic.js';
import { oracle } from './oracle.js';
import { cockroach, postgres } from './postgres.js';
import { sqlite } from './sqlite.js';

/** The values of the `dialect` option. */
export type DialectName = 'postgres' | 'mysql' | 'mariadb' | 'sqlite' | 'mssql' | 'oracle' | 'h2' | 'generic';

const BY_NAME: Record<DialectName, Dialect> = {
  postgres,
  mysql,
  mariadb: mysql,
  sqlite,
  mssql,
  oracle,
  h2,
  generic,
};

export const DIALECT_NAMES = Object.keys(BY_NAME) as DialectName[];

const SQLITE_DRIVERS = [
  'better-sqlite3',
  'sqljs',
  'capacitor',
  'cordova',
  'expo',
  'nativescript',
  'react-native',
];

const BY_DRIVER: Partial<Record<string, Dialect>> = {
  ...BY_NAME,
  ...Object.fromEntries(SQLITE_DRIVERS.map((type) => [type, sqlite])),
  cockroachdb: cockroach,
  'aurora-postgres': overDataApi(postgres),
  'aurora-mysql': overDataApi(mysql),
};

/** The dialect for a driver's `dialect`, or a TypeORM `DataSource`'s `type`. */
export function dialectOfDriver(type: string): Dialect {
  return BY_DRIVER[type] ?? generic;
}

/** Picks the dialect for a server behind the `postgres` driver, from its answer to `SELECT version()`. */
export function dialectOfVersion(version: string): Dialect {
  if (/\bH2\b/.test(version)) return h2;
  return /CockroachDB/.test(version) ? cockroach : postgres;
}

/** Picks the dialect for a server behind a MySQL driver, from its answer to `SELECT VERSION()`. */
export function dialectOfMysqlVersion(version: string): Dialect {
  return /TiDB|^5\.(?!.*MariaDB)/.test(version) ? basicMysql : mysql;
}

/** Whether the dialect `name` can work on a server that is reached through a driver of this `type`. */
export function canSpeak(type: string, name: DialectName): boolean {
  const [detected, chosen] = [dialectOfDriver(type), BY_NAME[name]];
  if (detected === generic || chosen === generic || detected.locking === chosen.locking) return true;
  // The postgres driver may lead to H2, which also has compatibility modes for SQL Server and Oracle.
  return type === 'postgres' && [h2, mssql, oracle].includes(chosen);
}

/**
 * Applies the `dialect` option: it takes that dialect's statements, and keeps the detected engine's clock and
 * transactions.
 */
export function overrideDialect(detected: Dialect, name: DialectName | undefined): Dialect {
  // On SQLite the option is ignored, because only its own dialect is safe on a connection shared with the app.
  if (name === undefined || detected === sqlite) return detected;
  if (detected === basicMysql && BY_NAME[name] === mysql) return detected;
  const chosen = BY_NAME[name];
  if (detected === generic) return chosen;
  if (detected.locking === chosen.locking) return detected;
  const kindOf: Engine['kindOf'] = (error) => chosen.engine.kindOf(error) ?? detected.engine.kindOf(error);
  return { ...chosen, engine: { ...detected.engine, kindOf } };
}

/**
 * Adapts a dialect to Aurora's Data API. That works over HTTP, with one statement in each call, separate calls for
 * transactions, and errors only as text.
 */
function overDataApi(dialect: Dialect): Dialect {
  const { nowMs, firstRows, bindText } = dialect.engine;
  return {
    ...dialect,
    // The Data API allows 65,536 characters in a statement, which is enough for one part of a long state or a batch's
    // keys.
    engine: { nowMs, firstRows, bindText, maxRowsLength: 62_000, kindOf: generic.engine.kindOf },
    maxBatchSize: 64,
    runsTwoBatches: false,
    writeIfUnchanged: undefined,
    increment: undefined,
  };
}
