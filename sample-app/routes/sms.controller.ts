import { BadRequestException, Body, Controller, Post } from '@nestjs/common';
import { ApiBadRequestResponse, ApiCreatedResponse, ApiOperation, ApiTags } from '@nestjs/swagger';
import { RateLimitService } from 'nestjs-rate-limits';
import { Public } from '../accounts/public.decorator.js';
import { ApiJsonBody } from './json-body.decorator.js';

export const TEXTS_PER_NUMBER = { maxRequests: 3, windowSeconds: 600, strategy: 'slidingWindow' } as const;

@Controller('sms')
@Public()
@ApiTags('SMS')
export class SmsController {
  constructor(private readonly rateLimits: RateLimitService) {}

  /** A manual check: the budget belongs to the phone number, whoever asks. */
  @Post()
  @ApiOperation({ summary: 'Send a text, limited by its phone number' })
  @ApiCreatedResponse({ description: 'How many more texts the number can get. None is really sent.' })
  @ApiJsonBody({ phone: '555-0100' })
  @ApiBadRequestResponse({ description: 'The body has no phone number.' })
  async send(@Body('phone') phone: unknown): Promise<object> {
    const digits = typeof phone === 'string' ? phone.replace(/\D/g, '') : '';
    if (!digits) throw new BadRequestException('Send a phone number, as in phone=555-0100.');

    const { remaining } = await this.rateLimits.enforce(`sms:${digits}`, TEXTS_PER_NUMBER);
    return { accepted: true, remaining };
  }
}
