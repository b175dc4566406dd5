export { CreateRateLimitsTable } from '../sql/create-rate-limits-table.migration.js';
export type { DialectName } from '../sql/dialects/detect.js';
export type { TypeOrmStoreOptions } from '../sql/options.js';
export { RateLimitEntity } from '../sql/rate-limit.entity.js';
export type { Row as RateLimitRow } from '../sql/row.js';
export { TypeOrmStore } from '../sql/typeorm.store.js';
