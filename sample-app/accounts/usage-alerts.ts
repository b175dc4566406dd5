import { Injectable, Logger } from '@nestjs/common';
import { RateLimitService } from 'nestjs-rate-limits';

/** Stands for the mail that tells a customer that their plan is running out. Each crossing comes once. */
@Injectable()
export class UsageAlerts {
  private readonly logger = new Logger('UsageAlerts');

  constructor(rateLimits: RateLimitService) {
    rateLimits.events.subscribe((event) => {
      if (event.type === 'threshold')
        this.logger.warn(`${event.key} has used ${event.share * 100}% of this month's ${event.policy}.`);
    });
  }
}
