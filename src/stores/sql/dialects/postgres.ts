import { type Engine, errorKinds, limitClause } from '../engine.js';
import { readBudgets, selectAmong } from '../read.js';
import { COLUMNS, emptyRow, VALUE_COLUMNS } from '../row.js';
import type { Dialect, Locking } from './dialect.js';
import { literal, statementSized } from './literals.js';
import { putOnConflict, TAKE_EXCLUDED } from './on-conflict.js';
import { localSettings, NOW_MS, rowSource, setLocal } from './postgres-terms.js';
import { increment, writeIfUnchanged } from './postgres-write.js';

/**
 * Matches the SQLSTATEs which prove that a statement had no effect. It leaves out lost connections (classes 08 and
 * 57P), which can follow a commit, and 40003, "statement completion unknown".
 */
const ROLLED_BACK = /^(0A|2[0-9A-F]|3[DF]|40(?!003)|4[24]|5[345]|57(?=014)|P0)\w{3}$/;

const engine: Engine = {
  nowMs: NOW_MS,
  firstRows: limitClause,
  transaction: { begin: ['BEGIN ISOLATION LEVEL READ COMMITTED'], commit: 'COMMIT', rollback: 'ROLLBACK' },
  applySettings(settings) {
    const endIfFrozen = setLocal('idle_in_transaction_session_timeout', `'${settings.idleMs}'`);
    // Force index scans. The table can grow faster than its statistics, and the planner would then scan all of it.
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
    // For a contended budget, take an advisory lock first, because that is granted in order. Waiters for a row lock
    // race after each update, so one of them could lose for ever.
    const inTurn =
      contendedKey && session.engine.hasAdvisoryLocks
        ? `FROM pg_advisory_xact_lock(${BigInt(`0x${contendedKey.slice(0, 15)}`)}) AS turn`
        : '';
    // Insert the missing rows and lock the others. `DO UPDATE ... WHERE false` locks a row without changing it.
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

/** The dialect for PostgreSQL. */
export const postgres: Dialect = {
  engine,
  maxBatchSize: 1024,
  runsTwoBatches: true,
  selectRows,
  writeIfUnchanged: (session, groups, terms) => writeIfUnchanged(session, selectRows, groups, terms),
  increment,
  locking,
  put: putOnConflict,

  // Delete only rows that nobody has locked, so that the purge never waits and cannot deadlock.
  remove: (session, keys, dueMs) =>
    session.send(
      `DELETE FROM ${session.table}
       WHERE store_key IN (${locking.selectUnlocked!(session, keys)}) AND purge_at_ms + 0 <= ${dueMs}`,
    ),
};

/** The dialect for CockroachDB. Every batch is a SERIALIZABLE transaction, which is exact however its locks behave. */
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
