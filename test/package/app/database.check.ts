import assert from 'node:assert/strict';
import { TypeOrmModule } from '@nestjs/typeorm';
import { RateLimitEntity } from 'nestjs-rate-limits/typeorm';
import { DataSource } from 'typeorm';
import { assertStatuses, type Setup, test, withApp } from './harness.js';
import { testHttp } from './http.js';
import { ShopController } from './shop.controller.js';

const setup: Setup = {
  imports: [TypeOrmModule.forRoot({ type: 'sqljs', entities: [RateLimitEntity] })],
  // With 'deny', counting in memory cannot stand in for a broken store.
  options: { storage: 'database', onStoreError: 'deny', storeTimeoutMs: 30_000 },
};

testHttp('TypeORM', setup);

test("TypeORM: the count is in the app's database", () =>
  withApp({ ...setup, controllers: [ShopController] }, async (url, app) => {
    await assertStatuses(`${url}/products`, [200, 200, 429]);
    const rows = await app.get(DataSource).getRepository(RateLimitEntity).find();
    assert.deepEqual(
      rows.map(({ spent }) => spent),
      [2],
    );
  }));
