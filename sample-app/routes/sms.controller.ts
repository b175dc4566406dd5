import { BadRequestException, Body, Controller, Post } from '@nestjs/common';
import { RateLimitService } from 'nestjs-rate-limits';
import { Public } from '../accounts/public.decorator.js';

@Controller('sms')
@Public()
export class SmsController {
  constructor(private readonly rateLimits: RateLimitService) {}

  /** A manual check: the budget belongs to the phone number, whoever asks. */
  @Post()
  async send(@Body('phone') phone: unknown): Promise<object> {
    const digits = typeof phone === 'string' ? phone.replace(/\D/g, '') : '';
    if (!digits) throw new BadRequestException('Send a phone number, as in phone=555-0100.');

    const { remaining } = await this.rateLimits.enforce(`sms:${digits}`, {
      maxRequests: 3,
      windowSeconds: 600,
      strategy: 'slidingWindow',
    });
    return { accepted: true, remaining };
  }
}
