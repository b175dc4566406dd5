import type { BatcherOptions } from '../batcher.js';
import { takeIndependent } from '../independent.js';

/**
 * Lets a `Batcher` in front of the optimistic loop split a lasting load into two batches, so that Node works on one
 * while the database has the other. A database may run them in either order, so they never share a client. Two
 * batches below `minBatchSize` would cost it more than their overlap saves.
 */
export const TWO_HALVES: Pick<BatcherOptions, 'minBatchSize' | 'takeBeside'> = {
  minBatchSize: 16,
  takeBeside: takeIndependent,
};
