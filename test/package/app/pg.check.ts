import assert from 'node:assert/strict';
import { pgDriver, SqlStore } from 'nestjs-rate-limits/sql';
import { Pool } from 'pg';
import { assertStatuses, test, withApp } from './harness.js';
import { ShopController } from './shop.controller.js';

test("pg: the count is in the app's database", async () => {
  const pool = new Pool({ connectionString: process.env.PACKAGE_POSTGRES_URL });
  // The app runs once on each Node, against one server.
  const tableName = `limits_${process.pid}`;
  const storage = new SqlStore(pgDriver(pool), { tableName });
  // With 'deny', counting in memory cannot stand in for a broken store.
  const options = { storage, onStoreError: 'deny', storeTimeoutMs: 30_000 } as const;

  await withApp({ options, controllers: [ShopController] }, async (url) => {
    await assertStatuses(`${url}/products`, [200, 200, 429]);
    assert.deepEqual((await pool.query(`SELECT spent FROM ${tableName} WHERE spent > 0`)).rows, [
      { spent: 2 },
    ]);
  }).finally(() => pool.end());
});
