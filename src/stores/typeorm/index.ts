export { CreateRateLimitsTable } from './create-rate-limits-table.migration.js';
export type { DialectName } from '../sql/dialects/detect.js';
export type { TypeOrmStoreOptions } from './options.js';
export { RateLimitEntity } from './rate-limit.entity.js';
export type { Row as RateLimitRow } from '../sql/row.js';
export { TypeOrmStore } from './typeorm.store.js';
