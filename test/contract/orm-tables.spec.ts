// The table definitions of docs/storage.md, run by the ORMs' own tools.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { createTableSql, mysql2Driver, pgDriver, SqlStore } from 'nestjs-rate-limits/sql';
import { blockWith } from '../orms/manual.cjs';
import { describeWithOrms, requireOrm } from '../support/orms.js';
import { describeWith } from '../support/servers/index.js';
import { chargeOf, commandOf, SqlEngine, START_MS } from '../support/sql-engines.js';
import { connect } from '../support/stores.js';

const ORMS = join(__dirname, '../orms');
const ENGINES = [
  {
    name: 'postgres',
    kit: 'postgresql',
    table: 'pgTable',
    drizzle: 'node-postgres',
    driver: pgDriver,
    prisma: 'prismaPostgres',
  },
  {
    name: 'mysql',
    kit: 'mysql',
    table: 'mysqlTable',
    drizzle: 'mysql2',
    driver: mysql2Driver,
    prisma: 'prismaMariadb',
  },
] as const;

const consume = (store) => store.execute(commandOf('consume', [chargeOf({ strategy: 'fixedWindow' })]));

for (const { name, kit, table, drizzle, driver, prisma } of ENGINES) {
  describeWith(name, name, (server) =>
    describeWithOrms("the manual's definitions", () => {
      const engine = new SqlEngine(name, () => server().url);
      afterEach(async () => (await engine.open()).query('DROP TABLE IF EXISTS rate_limits'));

      async function push() {
        const schema = `node_modules/.generated/drizzle-${kit}.ts`;
        writeFileSync(join(ORMS, schema), blockWith(table));
        const args = ['push', '--verbose', '--dialect', kit, '--schema', schema, '--url', server().url];
        return (await promisify(execFile)('node_modules/.bin/drizzle-kit', args, { cwd: ORMS })).stdout;
      }

      it('drizzle-kit makes a table that the store can use, through the pool of Drizzle', async () => {
        expect(await push()).toContain('CREATE TABLE');
        const db = requireOrm(`drizzle-orm/${drizzle}`).drizzle(server().url);
        const store = new SqlStore(driver(db.$client), { createTable: false });

        expect(await consume(store)).toMatchObject({ outcomes: [{ remaining: 4 }] });
        await store.close();
        await db.$client.end();
      });

      it("drizzle-kit finds nothing to change in the store's own table", async () => {
        const dataSource = await engine.open();
        for (const statement of createTableSql(name)) await dataSource.query(statement);
        expect(await push()).toContain('No changes detected');
      });

      it("Prisma's model reads the store's rows", async () => {
        const { store, raw, close } = await connect(prisma, server().url);
        await consume(store);
        const rows = await raw.rateLimit.findMany();
        await store.close!().then(close);

        const endMs = String(START_MS + 60_000);
        expect(JSON.parse(JSON.stringify(rows))).toEqual([
          {
            store_key: expect.any(String),
            format_version: 1,
            spent: 1,
            until_ms: endMs,
            state: null,
            purge_at_ms: endMs,
          },
        ]);
      });
    }),
  );
}
