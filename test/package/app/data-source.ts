import { CreateRateLimitsTable, RateLimitEntity } from 'nestjs-rate-limits/typeorm';
import { DataSource } from 'typeorm';

/** For TypeORM's CLI. */
export const dataSource = new DataSource({
  type: 'sqljs',
  location: 'app.sqlite',
  autoSave: true,
  entities: [RateLimitEntity],
  migrations: [CreateRateLimitsTable],
});
