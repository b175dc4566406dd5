import type { Provider } from '@nestjs/common';
import { LeftoverThrottlesCheck } from './leftover-throttles.js';
import { StaticOptionsCheck } from './static-options.js';
import { UnreachedLimitsCheck } from './unreached-limits.js';

/** Each finds one set-up in which a limit that the user wrote would not hold, and says so. */
export const START_UP_CHECKS: readonly Provider[] = [
  StaticOptionsCheck,
  LeftoverThrottlesCheck,
  UnreachedLimitsCheck,
];
