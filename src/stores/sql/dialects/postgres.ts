import { type Engine, errorKinds, limitClause } from '../engine.js';
import { readBudgets, selectAmong } from '../read.js';
import { COLUMNS, emptyRow, VALUE_COLUMNS } from '../row.js';
import type { Dialect, Locking } from './dialect.js';
import { literal, statementSized } from './literals.js';
import { putOnConflict, TAKE_EXCLUDED } from './on-conflict.js';
import { localSettings, NOW_MS, rowSource, setLocal } from './postgres-terms.js';
import { increment, writeIfUnchanged } from './postgres-write.js';

/**
 * The SQLSTATEs of statements that the server refused or undid. Those of a connection that ends (classes 08 and
 * 57P) are left out, since they can follow a commit, and so is 40003, "statement completion unknown".
 */
const ROLLED_BACK = /^(0A|2[0-9A-F]|3[DF]|40(?!003)|4[24]|5[345]|57(?=014)|P0)\w{3}$/;

const engine: Engine = {
  nowMs: NOW_MS,
  firstRows: limitClause,
  transaction: { begin: ['BEGIN ISOLATION LEVEL READ COMMITTED'], commit: 'COMMIT', rollback: 'ROLLBACK' },
  applySettings(settings) {
    const endIfFrozen = setLocal('idle_in_transaction_session_timeout', `'${settings.idleMs}'`);
    // The table grows faster than its statistics, which would have the planner read all of it.
    const useIndex = setLocal('enable_seqscan', "'off'");
    return `SELECT ${localSettings(settings, literal)}, ${endIfFrozen}, ${useIndex}`;
  },
  canDeferFlush: true,
  hasAdvisoryLocks: true,
  joinsStatements: true,
  kindOf: errorKinds('code', {
    // A duplicate key, a serialization failure, a deadlock, and a transaction that was idle for too long.
    conflict: ['23505', '40001', '40P01', '25P03'],
    lockTimeout: ['55P03'],
    readOnly: ['25006'],
    unprepared: ['26000', '42P05'],
  }),
  wasRolledBack: ({ code }) => ROLLED_BACK.test(String(code)),
};

const amongKeys = (keys: readonly string[]): string => `= ANY('{${keys}}')`;
const selectRows = selectAmong(amongKeys);
const EMPTY_VALUES = VALUE_COLUMNS.map((column) => literal(emptyRow('')[column])).join();

const locking: Locking = {
  async lock(session, keys, contendedKey) {
    // Those who wait for a row race for it after each update, so one can lose for ever. An advisory lock has a queue.
    const inTurn =
      contendedKey && session.engine.hasAdvisoryLocks
        ? `FROM pg_advisory_xact_lock(${BigInt(`0x${contendedKey.slice(0, 15)}`)}) AS turn`
        : '';
    // A conflicting row is locked even though the condition then leaves it as it is.
    await session.send(
      `INSERT INTO ${session.table} AS r (${COLUMNS}) SELECT unnest('{${keys}}'::text[]), ${EMPTY_VALUES} ${inTurn}
       ON CONFLICT (store_key) DO UPDATE SET spent = r.spent WHERE false`,
    );
    return readBudgets(session, selectRows, keys);
  },

  async write(session, rows) {
    for (const some of statementSized(rows, session.engine)) {
      await session.send(
        `INSERT INTO ${session.table} (${COLUMNS}) SELECT * FROM ${rowSource(some, COLUMNS, literal)} AS next
         ON CONFLICT (store_key) DO UPDATE SET ${TAKE_EXCLUDED}`,
      );
    }
  },

  selectUnlocked: (session, keys) =>
    `SELECT store_key FROM ${session.table} WHERE store_key ${amongKeys(keys)} FOR UPDATE SKIP LOCKED`,
};

/** PostgreSQL. */
export const postgres: Dialect = {
  engine,
  maxBatchSize: 1024,
  runsTwoBatches: true,
  selectRows,
  writeIfUnchanged: (session, groups, terms) => writeIfUnchanged(session, selectRows, groups, terms),
  increment,
  locking,
  put: putOnConflict,

  // It waits for no lock, so it is part of no deadlock.
  remove: (session, keys, dueMs) =>
    session.send(
      `DELETE FROM ${session.table}
       WHERE store_key IN (${locking.selectUnlocked!(session, keys)}) AND purge_at_ms + 0 <= ${dueMs}`,
    ),
};

/** CockroachDB takes every batch as a SERIALIZABLE transaction, which is safe however it locks. */
export const cockroach: Dialect = {
  ...postgres,
  engine: {
    nowMs: 'floor(extract(epoch FROM clock_timestamp()) * 1000)',
    firstRows: limitClause,
    transaction: { ...engine.transaction!, begin: ['BEGIN ISOLATION LEVEL SERIALIZABLE'] },
    isSerializable: true,
    joinsStatements: true,
    kindOf: engine.kindOf,
    wasRolledBack: engine.wasRolledBack,
  },
  maxBatchSize: 256,
  runsTwoBatches: false,
  writeIfUnchanged: undefined,
  increment: undefined,
};
