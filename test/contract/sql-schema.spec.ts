import { BaseSqlStore } from '../../src/stores/sql/base-sql-store.js';
import type { SqlDriver } from '../../src/stores/sql/driver.js';
import { createTableSql, plainSchema } from '../../src/stores/sql/schema.js';
import * as typeorm from 'typeorm';
import { typeOrmDriver } from '../../src/stores/typeorm/typeorm.driver.js';
import { startService } from '../support/app.js';
import { describeServerEngines, describeSqliteEngines, type SqlEngine } from '../support/sql-engines.js';

/** A store that has a way to send statements, and no ORM to name, find or make its table. */
class PlainStore extends BaseSqlStore {
  constructor(driver: SqlDriver, options: { tableName: string; createTable?: boolean }) {
    super({ driver, schema: () => plainSchema(driver, options.tableName), options, location: 'the test' });
  }
}

function makesItsTableAlone(engine: SqlEngine): void {
  const dialect = (/sql.?js|sqlite/.test(engine.target) ? 'sqlite' : engine.target) as SqlDriver['dialect'];
  async function start(dataSource, options = {}) {
    const driver = { ...typeOrmDriver(typeorm, dataSource), dialect };
    const storage = new PlainStore(driver, { tableName: engine.table, ...options });
    return startService({ storage, maxRequests: 5, storeTimeoutMs: 30_000 });
  }

  it('creates it once for stores that start together, with the columns that TypeORM would give it', async () => {
    const dataSource = await engine.open();
    const nodes = await Promise.all([1, 2, 3].map(() => start(dataSource)));
    const tableName = `${engine.prefix}Other-Name`;
    await engine.start({}, { tableName }, dataSource);

    const runner = dataSource.createQueryRunner();
    const shapeOf = async (name: string) => {
      const { columns, indices } = (await runner.getTable(name))!;
      return [
        columns.map((column) => ({ ...column, primaryKeyConstraintName: '' })),
        indices.map(({ columnNames }) => columnNames),
      ];
    };
    const shapes = [await shapeOf(engine.table), await shapeOf(tableName)];
    await runner.release();
    expect(shapes[0]).toEqual(shapes[1]);
    for (const [index, { service, logs }] of nodes.entries()) {
      expect(await service.consume('a')).toMatchObject({ remaining: 4 - index, degraded: false });
      expect(logs).toEqual([]);
    }
  });

  it('names createTableSql for a missing table, whose statements can run twice', async () => {
    const dataSource = await engine.open();
    await expect(start(dataSource, { createTable: false })).rejects.toThrow(
      `Run the statements of createTableSql('${dialect}', '${engine.table}')`,
    );

    const statements = createTableSql(dialect, engine.table);
    for (const statement of [...statements, ...statements]) await dataSource.query(statement);
    const { service } = await start(dataSource, { createTable: false });
    expect(await service.consume('a')).toMatchObject({ remaining: 4, degraded: false });
  });
}

describeServerEngines(makesItsTableAlone);
describeSqliteEngines(makesItsTableAlone);

it('refuses a dialect or a name that createTableSql cannot write', () => {
  expect(() => createTableSql('oracle' as never)).toThrow("Invalid dialect: 'oracle' in createTableSql()");
  expect(() => createTableSql('mysql', 'a`b')).toThrow("Invalid tableName: 'a`b' in createTableSql()");
});
