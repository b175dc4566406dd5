import { RateLimitConfigError } from '../../../core/errors.js';
import type { WriteTerms } from '../../optimistic/backend.js';
import { type Engine, errorKinds, limitClause } from '../engine.js';
import { readBudgets, type SelectRows } from '../read.js';
import { COLUMNS, contentOf, emptyRow, type Row, VALUE_COLUMNS } from '../row.js';
import type { Session } from '../session.js';
import {
  ALL_WRITTEN,
  type Dialect,
  inKeyOrder,
  type Locking,
  noneWritten,
  type RowGuess,
  rowsToWrite,
} from './dialect.js';
import { updateRow } from './generic.js';
import { fitsOneStatement, literal, statementSized, valuesOf } from './literals.js';

// UNIX_TIMESTAMP(NOW(3)) would be wrong for an hour a year in a zone with summer time.
const NOW_MS = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)";
/** With another `completion_type`, a `COMMIT` of the app's begins a transaction that nobody ends. */
const AUTOCOMMITS = "(@@autocommit = 1 AND @@completion_type <> 'CHAIN')";
/** In comments that only the versions which have it obey: MySQL 8.0.1 and MariaDB 10.6. */
const SKIP_LOCKED = 'FOR UPDATE /*!80001 SKIP LOCKED */ /*M!100600 SKIP LOCKED */';
const TAKE_NEW_VALUES = VALUE_COLUMNS.map((column) => `${column} = VALUES(${column})`).join();
/** The server parses a `UNION` by recursion, so a longer one could overrun its stack. */
const MAX_UNION_ROWS = 1024;

const engine: Engine = {
  nowMs: NOW_MS,
  firstRows: limitClause,
  transaction: {
    begin: ['SET TRANSACTION ISOLATION LEVEL READ COMMITTED', 'START TRANSACTION'],
    commit: 'COMMIT AND NO CHAIN NO RELEASE',
    rollback: 'ROLLBACK AND NO CHAIN NO RELEASE',
  },
  // InnoDB's own timeout is in whole seconds, and stays on the connection. Each engine ignores the other's comment.
  limitWait: (select, lockWaitMs) =>
    `/*M! SET STATEMENT max_statement_time = ${lockWaitMs / 1000} FOR */
     ${select.replace('SELECT', `SELECT /*+ MAX_EXECUTION_TIME(${lockWaitMs}) */`)}`,
  // Drivers escape with backslashes, which are plain characters under NO_BACKSLASH_ESCAPES. Hex needs none.
  bindText: (text, bind) => `CONVERT(UNHEX(${bind(Buffer.from(text).toString('hex'))}) USING ascii)`,
  autocommits: AUTOCOMMITS,
  // Well within the smallest default `max_allowed_packet`, 4 MB.
  maxRowsLength: 1_000_000,
  async checkTable(select, { table, name }) {
    const [definition] = await select(`SHOW CREATE TABLE ${table}`);
    const storageEngine = /^\) (?:ENGINE|TYPE)=(MyISAM|Aria|MEMORY|HEAP)\b/im.exec(
      String(Object.values(definition)[1]),
    )?.[1];
    if (!storageEngine) return;
    throw new RateLimitConfigError(
      `The table ${name} uses ${storageEngine}, which has no row locks, so limits would not be exact. Run ALTER TABLE ${table} ENGINE=InnoDB.`,
    );
  },
  kindOf: errorKinds('errno', {
    // A record changed since it was read, a deadlock, and the overflow of `failIfAmong`.
    conflict: [1020, 1213, 1690],
    lockTimeout: [1205, 1969, 3024],
    readOnly: [1290, 1792, 1836],
  }),
};

/** InnoDB locks each row that it looks at, so it must not scan a small table rather than use the key. */
const byKey = ({ table }: Session): string => `${table} AS r FORCE INDEX (PRIMARY)`;
const isAmong = (keys: readonly string[]): string => `store_key IN (${keys.map(literal)})`;

/** The `LIMIT` overrides any `sql_select_limit`, which would make rows look missing. */
const select = (session: Session, columns: string, keys: readonly string[]): string =>
  `SELECT ${columns} FROM (SELECT 1 AS one) AS one LEFT JOIN ${byKey(session)} ON ${isAmong(keys)} LIMIT ${keys.length}`;

const selectForUpdate: SelectRows = (session, columns, keys) => {
  const statement = `${select(session, columns, keys)} FOR UPDATE`;
  return session.engine.limitWait?.(statement, session.settings.lockWaitMs) ?? statement;
};

const upsert = ({ table }: Session, rows: readonly Row[], assignments: string): string =>
  `INSERT INTO ${table} (${COLUMNS}) VALUES (${rows.map(valuesOf).join('),(')}) ON DUPLICATE KEY UPDATE ${assignments}`;

const locking: Locking = {
  async lock(session, keys) {
    const reading = await readBudgets(session, selectForUpdate, keys);
    const missing = keys.filter((key) => reading.found.get(key)!.length === 0);
    if (missing.length === 0) return reading;
    await session.send(upsert(session, missing.map(emptyRow), 'spent = spent'));
    return readBudgets(session, selectForUpdate, keys);
  },

  async write(session, rows) {
    for (const some of statementSized(rows, session.engine))
      await session.send(upsert(session, some, TAKE_NEW_VALUES));
  },

  selectUnlocked: (session, keys) =>
    `SELECT store_key FROM ${byKey(session)} WHERE ${isAmong(keys)} LIMIT ${keys.length} ${SKIP_LOCKED}`,
};

/**
 * Writes all of the guesses or none, and waits for no row. The condition locks the rows that were assumed to
 * exist, and counts those that are free and unchanged. It is the same for every row that the statement writes.
 */
function conditionalWrite(session: Session, guesses: readonly RowGuess[], terms: WriteTerms): string {
  const assumed = guesses.flatMap((guess) => guess.assumed!);
  const missing = guesses.filter((guess) => guess.assumed!.length === 0).map(({ key }) => key);
  const conditions = [`${NOW_MS} BETWEEN ${terms.fromMs} AND ${terms.toMs - 1}`];
  if (!session.isInTransaction) conditions.push(AUTOCOMMITS);
  if (assumed.length > 0) {
    conditions.push(
      `${assumed.length} = (SELECT COUNT(*) FROM ${byKey(session)}
         WHERE ${isAmong(assumed.map(({ store_key }) => store_key))}
           AND CONCAT_WS(' ', store_key, format_version, spent, until_ms, state)
             IN (${assumed.map((row) => `'${row.store_key} ${contentOf(row)}'`)})
         ${SKIP_LOCKED})`,
    );
  }
  const [first, ...others] = rowsToWrite(guesses);
  const rows = [
    COLUMNS.map((column) => `${literal(first[column])} AS next_${column}`),
    ...others.map(valuesOf),
  ];
  return `INSERT INTO ${session.table} (${COLUMNS})
    SELECT * FROM (SELECT ${rows.join(' UNION ALL SELECT ')}) AS next_rows WHERE ${conditions.join(' AND ')}
    ON DUPLICATE KEY UPDATE ${TAKE_NEW_VALUES}${missing.length > 0 ? ` + ${failIfAmong(missing)}` : ''}`;
}

/**
 * A missing row cannot be locked. If another process has made one of them meanwhile, this term overflows, and
 * the error undoes the whole statement. Otherwise it is 0. No other kind of error is raised in every `sql_mode`.
 */
function failIfAmong(keys: readonly string[]): string {
  return `(~0 + (${isAmong(keys)}) - ~0)`;
}

/** MySQL and MariaDB. */
export const mysql: Dialect = {
  engine,
  maxBatchSize: 1024,
  selectRows: select,
  locking,

  async writeIfUnchanged(session, groups, terms) {
    const guesses = inKeyOrder(groups);
    if (guesses.length > MAX_UNION_ROWS || !fitsOneStatement(guesses, session.engine)) return undefined;
    // An insert cannot limit its wait for a row that is there after all, so an unknown budget is read first.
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
