import { Controller, Get } from '@nestjs/common';
import { RateLimit } from 'nestjs-rate-limits';
import { Public } from '../accounts/public.decorator.js';

const TEN_IN_TEN_SECONDS = { maxRequests: 10, windowSeconds: 10 };

@Controller('strategies')
@Public()
export class StrategiesController {
  @Get('fixed-window')
  @RateLimit({ name: 'fixed-window', strategy: 'fixedWindow', ...TEN_IN_TEN_SECONDS })
  fixedWindow(): object {
    return { budget: 'comes back whole, every ten seconds by the clock' };
  }

  @Get('sliding-window')
  @RateLimit({ name: 'sliding-window', strategy: 'slidingWindow', ...TEN_IN_TEN_SECONDS })
  slidingWindow(): object {
    return { budget: 'gets each request back ten seconds after it' };
  }

  @Get('token-bucket')
  @RateLimit({ name: 'token-bucket', strategy: 'tokenBucket', ...TEN_IN_TEN_SECONDS })
  tokenBucket(): object {
    return { budget: 'refills by one request a second' };
  }
}
