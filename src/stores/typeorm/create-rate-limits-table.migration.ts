import type { MigrationInterface, QueryRunner } from 'typeorm';
import * as typeorm from 'typeorm';
import { defineTable } from './table.js';

/** Creates the `rate_limits` table, for a `DataSource`'s `migrations`. A table that is there is kept. */
export class CreateRateLimitsTable implements MigrationInterface {
  /** TypeORM records a migration by this name, and orders it by the timestamp at the end. */
  name = 'CreateRateLimitsTable1700000000000';
  /** Set this in a subclass to match the store's `tableName`. */
  tableName?: string;

  async up(queryRunner: QueryRunner): Promise<void> {
    await queryRunner.createTable(defineTable(typeorm, queryRunner.connection, this.tableName), true);
  }

  async down(queryRunner: QueryRunner): Promise<void> {
    await queryRunner.dropTable(defineTable(typeorm, queryRunner.connection, this.tableName).name, true);
  }
}
