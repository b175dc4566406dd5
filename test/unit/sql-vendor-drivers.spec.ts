import { TypeOrmStore } from 'nestjs-rate-limits/typeorm';
import { DataSource } from 'typeorm';
import { startService } from '../support/app.js';

// No SQL Server or Oracle runs here. These tests put TypeORM's own drivers on a scripted client library,
// and show what is sent and how errors are taken. They cannot show that a server accepts it.

/** Answers as a server with an empty table would, except that the first insert fails. */
function script(insertError: object) {
  const sent: string[] = [];
  let hasFailed = false;
  const answer = async (sql: string, parameters: unknown[] = []) => {
    sent.push(sql.replace(/\s+/g, ' '));
    expect(sql.match(/[@:]\d+/g) ?? []).toHaveLength(parameters.length);
    if (sql.startsWith('INSERT') && !hasFailed) {
      hasFailed = true;
      throw Object.assign(new Error('scripted'), insertError);
    }
    if (!sql.startsWith('SELECT')) return { affected: 1 };
    return { rows: /TABLES|COUNT/.test(sql) ? [{ now_ms: '1893456000000' }] : [], affected: 0 };
  };
  return { sent, answer };
}

type Answer = ReturnType<typeof script>['answer'];

function sqlServer(answer: Answer) {
  class Request {
    private readonly parameters: unknown[] = [];
    input = (_name: string, value: unknown) => this.parameters.push(value);
    query = (sql: string) =>
      answer(sql, this.parameters).then(({ rows, affected }) => ({
        recordset: rows,
        rowsAffected: [affected],
      }));
  }
  const transaction = () => ({
    begin: (level: string, done: () => void) => answer(`BEGIN ${level}`).then(() => done()),
    commit: (done: () => void) => answer('COMMIT').then(() => done()),
    // As after a deadlock, when the server has already rolled back.
    rollback: (done: (error: object) => void) => answer('ROLLBACK').then(() => done({ code: 'EABORT' })),
  });
  const driver = { Request, ISOLATION_LEVEL: { READ_COMMITTED: 'READ COMMITTED' } };
  return { options: { type: 'mssql', driver, database: 'app', schema: 'dbo' }, master: { transaction } };
}

function oracle(answer: Answer) {
  const connection = {
    execute: (sql: string, binds: object) =>
      answer(sql, Object.values(binds)).then(({ rows, affected }) =>
        rows ? { rows } : { rowsAffected: affected },
      ),
    close: async () => {},
  };
  const getConnection = (done: (error: null, connection: object) => void) => done(null, connection);
  return { options: { type: 'oracle', driver: {} }, master: { getConnection } };
}

async function check(vendor: typeof sqlServer | typeof oracle, insertError: object) {
  const { sent, answer } = script(insertError);
  const { options, master } = vendor(answer);
  const dataSource = Object.assign(new DataSource(options as never), { isInitialized: true });
  Object.assign(dataSource.driver, { master });
  const { service } = await startService({ storage: new TypeOrmStore(dataSource), storeTimeoutMs: 30_000 });
  sent.length = 0;
  return { degraded: (await service.consume('a')).degraded, sent };
}

const COLUMNS = '"store_key","format_version","spent","until_ms","state","purge_at_ms"';

it.each([
  {
    vendor: sqlServer,
    duplicate: { number: 2627 },
    begin: 'BEGIN READ COMMITTED',
    lock: 'SELECT "store_key" FROM "app"."dbo"."rate_limits" WITH (UPDLOCK, ROWLOCK) WHERE "store_key" = @0',
    insert: `INSERT INTO "app"."dbo"."rate_limits" (${COLUMNS}) VALUES (@0,@1,@2,@3,@4,@5)`,
    clock: 'SYSUTCDATETIME()',
    update: /^UPDATE .* SET "format_version" = @0,.* WHERE "store_key" = @5$/,
  },
  {
    vendor: oracle,
    duplicate: { errorNum: 1 },
    begin: 'SET TRANSACTION ISOLATION LEVEL READ COMMITTED',
    lock: 'SELECT "store_key" FROM "rate_limits" WHERE "store_key" = :1 FOR UPDATE',
    insert: `INSERT INTO "rate_limits" (${COLUMNS}) VALUES (:1,:2,:3,:4,:5,:6)`,
    clock: 'SYS_EXTRACT_UTC(SYSTIMESTAMP)',
    update: /^UPDATE .* SET "format_version" = :1,.* WHERE "store_key" = :6$/,
  },
])('$vendor.name locks, inserts, and starts again after a duplicate', async (expected) => {
  const { vendor, duplicate, begin, lock, insert, clock, update } = expected;
  const read = expect.stringContaining(clock);

  expect(await check(vendor, duplicate)).toEqual({
    degraded: false,
    sent: [
      begin,
      lock,
      insert,
      'ROLLBACK',
      begin,
      lock,
      insert,
      read,
      read,
      expect.stringMatching(update),
      'COMMIT',
    ],
  });
});

it.each([
  ['retries a SQL Server deadlock', sqlServer, { number: 1205 }, false],
  ['retries a duplicate in a SQL Server index', sqlServer, { number: 2601 }, false],
  ['does not retry a full SQL Server log', sqlServer, { number: 9002 }, true],
  ['retries an Oracle deadlock', oracle, { errorNum: 60 }, false],
  ['does not retry a lost Oracle connection', oracle, { errorNum: 3113 }, true],
])('%s', async (_, vendor, error, degraded) => {
  expect(await check(vendor, error)).toMatchObject({ degraded });
});
