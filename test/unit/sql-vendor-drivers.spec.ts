import { TypeOrmStore } from 'nestjs-rate-limits/typeorm';
import { DataSource } from 'typeorm';
import * as typeorm from 'typeorm';
import { defineTable } from '../../src/stores/typeorm/table.js';
import { startService } from '../support/app.js';
import { chargeOf, commandOf } from '../support/sql-engines.js';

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
    input = (_name: string, valueOrType: unknown) => this.parameters.push(valueOrType);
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
  const NVarChar = (length: number) => `nvarchar(${length})`;
  const driver = {
    Request,
    NVarChar,
    ISOLATION_LEVEL: { READ_COMMITTED: 'READ COMMITTED', SNAPSHOT: 'SNAPSHOT' },
  };
  return { options: { type: 'mssql', driver, database: 'app', schema: 'dbo' }, master: { transaction } };
}

function oracle(answer: Answer) {
  const connection = {
    execute: (sql: string, binds: object) =>
      answer(sql, Object.values(binds)).then(({ rows, affected }) =>
        rows ? { rows } : { rowsAffected: affected },
      ),
    close: async () => {},
    break: () => answer('BREAK'),
  };
  const getConnection = (done: (error: null, connection: object) => void) => done(null, connection);
  return { options: { type: 'oracle', driver: {} }, master: { getConnection } };
}

function scripted(vendor: typeof sqlServer | typeof oracle, answer: Answer, more = {}) {
  const { options, master } = vendor(answer);
  const dataSource = Object.assign(new DataSource({ ...options, ...more } as never), { isInitialized: true });
  Object.assign(dataSource.driver, { master });
  return dataSource;
}

async function check(vendor: typeof sqlServer | typeof oracle, insertError: object, more = {}) {
  const { sent, answer } = script(insertError);
  const storage = new TypeOrmStore(scripted(vendor, answer, more));
  const { service } = await startService({ storage, storeTimeoutMs: 30_000 });
  sent.length = 0;
  return { degraded: (await service.consume('a')).degraded, sent };
}

const COLUMNS = '"store_key","format_version","spent","until_ms","state","purge_at_ms"';

it.each([
  {
    vendor: sqlServer,
    duplicate: { number: 2627 },
    begin: 'BEGIN READ COMMITTED',
    lock: 'SELECT "spent" FROM "app"."dbo"."rate_limits" WITH (UPDLOCK, ROWLOCK) WHERE "store_key" = @0',
    insert: `INSERT INTO "app"."dbo"."rate_limits" (${COLUMNS}) VALUES (@0,@1,@2,@3,@4,@5)`,
    clock: 'SYSUTCDATETIME()',
    update: /^UPDATE .* SET "format_version" = @0,.* WHERE "store_key" = @5$/,
  },
  {
    vendor: oracle,
    duplicate: { errorNum: 1 },
    begin: 'SET TRANSACTION ISOLATION LEVEL READ COMMITTED',
    lock: 'SELECT "spent" FROM "rate_limits" WHERE "store_key" = :1 FOR UPDATE',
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

/** A store whose server answers as `script` does, but for the statements that `intercept` answers itself. */
async function openStore(vendor, intercept: (sql: string, parameters?: unknown[]) => unknown, options = {}) {
  const { sent, answer } = script({ number: 2627, errorNum: 1 });
  const dataSource = scripted(
    vendor,
    async (sql, values) => ((await intercept(sql, values)) as never) ?? answer(sql, values),
  );
  const [store, warn] = [new TypeOrmStore(dataSource, options), jest.fn()];
  await store.open({ clock: undefined, timeoutMs: 1000, warn });
  return { store, sent, warn };
}

describe('SQL Server', () => {
  it("begins at the level that the app's connections have, since it stays on them", async () => {
    const { sent } = await check(
      sqlServer,
      { number: 3960 },
      { options: { connectionIsolationLevel: 'SNAPSHOT' } },
    );
    expect(sent.filter((sql) => sql.startsWith('BEGIN'))).toEqual(['BEGIN SNAPSHOT', 'BEGIN SNAPSHOT']);
  });

  it('gets few statement texts and one type for a state, whatever the size of a batch', async () => {
    const stateTypes = new Set();
    const { store, sent } = await openStore(sqlServer, (sql, parameters) => {
      if (sql.startsWith('UPDATE')) stateTypes.add(parameters![3]);
    });
    for (let size = 1; size <= 16; size++) {
      const charges = Array.from({ length: size }, (_, index) =>
        chargeOf({ strategy: 'slidingWindow', client: String(index), limit: 1e6, cost: size ** 4 }),
      );
      await store.execute(commandOf('consume', charges));
    }
    await store.close();

    expect(new Set(sent.filter((sql) => sql.includes(' IN ('))).size).toBe(5);
    expect([...stateTypes]).toEqual(['nvarchar(65535)']);
  });

  it('gets nvarchar(max) for the state of a new table', () => {
    const table = defineTable(typeorm, scripted(sqlServer, script({}).answer), undefined);
    expect(table.findColumnByName('state')).toMatchObject({ type: 'nvarchar', length: 'MAX' });
  });
});

describe('Oracle', () => {
  const failure = (errorNum: number, message: string) =>
    Promise.reject(Object.assign(new Error(message), { errorNum }));

  it("finds another owner's table", async () => {
    const options = { tableName: 'OWNER.rate_limits', createTable: false };
    const { store, sent } = await openStore(
      oracle,
      (sql) => (sql.includes('USER_TABLES') ? { rows: [] } : undefined),
      options,
    );
    await store.close();
    expect(sent).toContain('SELECT 1 FROM "OWNER"."rate_limits" WHERE 1 = 0');
  });

  it('warns when the table was made and its index was not', async () => {
    let isMade = false;
    const { store, warn } = await openStore(oracle, (sql) => {
      if (sql.startsWith('CREATE INDEX')) return failure(1950, 'ORA-01950: no privileges on tablespace');
      isMade ||= sql.startsWith('CREATE TABLE');
      if (isMade) return undefined;
      if (sql.includes('USER_TABLES')) return { rows: [] };
      return sql.startsWith('SELECT 1') ? failure(942, 'ORA-00942') : undefined;
    });
    await store.close();
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/may lack its index.*ORA-01950/)]]);
  });

  it('interrupts a call that is stuck', async () => {
    jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate'] });
    try {
      const { store, sent } = await openStore(oracle, (sql) =>
        sql.endsWith('FOR UPDATE') ? new Promise(() => {}) : undefined,
      );
      const stuck = store.execute(commandOf('consume', [chargeOf()])).catch((error) => error.message);
      await jest.advanceTimersByTimeAsync(5000);

      expect(await stuck).toBe('the database stopped answering');
      expect(sent.slice(-2)).toEqual(['BREAK', 'ROLLBACK']);
    } finally {
      jest.useRealTimers();
    }
  });
});
