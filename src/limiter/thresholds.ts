import type { Outcome } from '../core/store.js';
import type { LimitCharge } from './charge.js';
import { usedOf } from './decision.js';
import type { LimiterEvents } from './events.js';

/** Emits the thresholds that this charge crossed. Only the store's own count says so once for all nodes. */
export function reportThresholds(events: LimiterEvents, charge: LimitCharge, outcome: Outcome): void {
  const { thresholds } = charge.policy;
  if (thresholds.length === 0 || outcome.lapsesAtMs === 0) return;
  const used = usedOf(charge, outcome);
  for (const share of thresholds) {
    // Dividing keeps 7 of 100 at a share of 0.07, where 0.07 * 100 is above 7.
    if ((used - charge.cost) / charge.limit < share && share <= used / charge.limit)
      events.emit('threshold', charge, share);
  }
}
