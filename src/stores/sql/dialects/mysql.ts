import { RateLimitConfigError } from '../../../core/errors.js';
import { ConflictError } from '../../optimistic/conflicts.js';
import { type Engine, errorKinds, limitClause } from '../engine.js';
import { readBudgets, type SelectRows } from '../read.js';
import { COLUMNS, emptyRow, type Row } from '../row.js';
import type { Session } from '../session.js';
import { ALL_WRITTEN, type Dialect, inKeyOrder, type Locking, noneWritten } from './dialect.js';
import { updateRow } from './generic.js';
import { fitsOneStatement, statementSized, valuesOf } from './literals.js';
import {
  AUTOCOMMITS,
  byKey,
  isAmong,
  isTableNamed,
  NOW_MS,
  onMariaDbWithin,
  SKIP_LOCKED,
  TAKE_NEW_VALUES,
} from './mysql-terms.js';
import { conditionalWrite, increment } from './mysql-write.js';

/** The most rows in one `UNION`. The server parses it recursively, so a longer one could overflow its stack. */
const MAX_UNION_ROWS = 1024;

/**
 * Server errors after which a write may still have been committed: a shutdown, a kill, a network fault or a failed
 * commit.
 */
const INCONCLUSIVE = [1053, 1105, 1152, 1156, 1158, 1159, 1160, 1161, 1180, 1184, 1317, 1927, 3100, 3169];

/** Whether an error number is the server's own. Clients and proxies use 2000 to 2999, and 5000 and above. */
const isFromServer = (errno: number): boolean =>
  (errno >= 1000 && errno < 2000) || (errno >= 3000 && errno < 5000);

const engine: Engine = {
  nowMs: NOW_MS,
  firstRows: limitClause,
  transaction: {
    begin: ['SET TRANSACTION ISOLATION LEVEL READ COMMITTED', 'START TRANSACTION'],
    commit: 'COMMIT',
    rollback: 'ROLLBACK',
  },
  plainEndClause: 'AND NO CHAIN NO RELEASE',
  limitWait: (statement, lockWaitMs) =>
    `${onMariaDbWithin(lockWaitMs)} ${statement.replace(/^SELECT/, `SELECT /*+ MAX_EXECUTION_TIME(${lockWaitMs}) */`)}`,
  // Send text as hex, which needs no escaping. Drivers escape with backslashes, which fails under NO_BACKSLASH_ESCAPES.
  bindText: (text, bind) => `CONVERT(UNHEX(${bind(Buffer.from(text).toString('hex'))}) USING ascii)`,
  autocommits: AUTOCOMMITS,
  // This keeps a statement well below the smallest default `max_allowed_packet`, which is 4 MB.
  maxRowsLength: 1_000_000,
  async checkTable(select, { table, name }) {
    const [lockless] = await select(
      `SELECT t.engine AS name FROM information_schema.tables t JOIN information_schema.engines e ON e.engine = t.engine
       WHERE ${isTableNamed(name)} AND e.transactions = 'NO' LIMIT 1`,
    );
    if (!lockless) return;
    throw new RateLimitConfigError(
      `The table ${name} uses ${lockless.name}, which has no row locks, so limits would not be exact. Run ALTER TABLE ${table} ENGINE=InnoDB.`,
    );
  },
  kindOf: errorKinds('errno', {
    // The conflicts are a row changed since it was read, a deadlock, and the deliberate overflow in `failIfAmong`.
    conflict: [1020, 1213, 1690],
    lockTimeout: [1205, 1969, 3024],
    readOnly: [1290, 1792, 1836],
  }),
  wasRolledBack: ({ errno = 0 }) => isFromServer(errno) && !INCONCLUSIVE.includes(errno),
};

/**
 * Builds a `SELECT` of these keys. Its `LIMIT` overrides any `sql_select_limit`, which would make rows look missing.
 */
const select = (session: Session, columns: string, keys: readonly string[]): string =>
  `SELECT ${columns} FROM (SELECT 1 AS one) AS one LEFT JOIN ${byKey(session)} ON ${isAmong(keys)} LIMIT ${keys.length}`;

const withLimitedWait = ({ engine, settings }: Session, statement: string): string =>
  engine.limitWait?.(statement, settings.lockWaitMs) ?? statement;

const selectForUpdate: SelectRows = (session, columns, keys) =>
  withLimitedWait(session, `${select(session, columns, keys)} FOR UPDATE`);

const upsert = ({ table }: Session, rows: readonly Row[], assignments: string): string =>
  `INSERT INTO ${table} (${COLUMNS}) VALUES (${rows.map(valuesOf).join('),(')}) ON DUPLICATE KEY UPDATE ${assignments}`;

const locking: Locking = {
  async lock(session, keys) {
    for (let hasInserted = false; ; hasInserted = true) {
      const reading = await readBudgets(session, selectForUpdate, keys);
      const missing = keys.filter((key) => reading.found.get(key)!.length === 0);
      if (missing.length === 0) return reading;
      if (hasInserted) throw new ConflictError('a row that was just inserted is missing');
      await session.send(withLimitedWait(session, upsert(session, missing.map(emptyRow), 'spent = spent')));
    }
  },

  async write(session, rows) {
    for (const some of statementSized(rows, session.engine))
      await session.send(upsert(session, some, TAKE_NEW_VALUES));
  },

  selectUnlocked: (session, keys) =>
    `SELECT store_key FROM ${byKey(session)} WHERE ${isAmong(keys)} LIMIT ${keys.length} ${SKIP_LOCKED}`,
};

/** The dialect for MySQL and MariaDB. */
export const mysql: Dialect = {
  engine,
  maxBatchSize: 1024,
  runsTwoBatches: true,
  selectRows: select,
  selectRowsToWrite: selectForUpdate,
  increment,
  locking,

  async writeIfUnchanged(session, groups, terms) {
    const guesses = inKeyOrder(groups);
    if (guesses.length > MAX_UNION_ROWS || !fitsOneStatement(guesses, session.engine)) return undefined;
    // Write only if this process has seen every budget, and otherwise read first. An insert of a row that turns out to
    // exist could wait for its lock with no time limit.
    const areAllKnown = guesses.every(({ assumed }) => assumed);
    if (areAllKnown && (await session.execute(conditionalWrite(session, guesses, terms))) > 0)
      return ALL_WRITTEN;
    const keys = guesses.map(({ key }) => key);
    return noneWritten(groups, await readBudgets(session, selectForUpdate, keys));
  },

  put: (session, row) =>
    session.transaction(async () => {
      await locking.lock(session, [row.store_key]);
      await updateRow(session, row);
    }),

  async remove(session, keys, dueMs) {
    const unlocked = await session.select(locking.selectUnlocked!(session, keys));
    if (unlocked.length === 0) return;
    await session.execute(
      `DELETE r FROM ${byKey(session)}
       WHERE ${isAmong(unlocked.map(({ store_key }) => String(store_key)))} AND purge_at_ms <= ${dueMs}`,
    );
  },
};
