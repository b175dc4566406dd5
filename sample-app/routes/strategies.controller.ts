import { Controller, Get } from '@nestjs/common';
import { ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { RateLimit } from 'nestjs-rate-limits';
import { Public } from '../accounts/public.decorator.js';

const TEN_IN_TEN_SECONDS = { maxRequests: 10, windowSeconds: 10 };

@Controller('strategies')
@Public()
@ApiOkResponse({ description: 'How this strategy gives the budget back.' })
export class StrategiesController {
  @Get('fixed-window')
  @RateLimit({ name: 'fixed-window', strategy: 'fixedWindow', ...TEN_IN_TEN_SECONDS })
  @ApiOperation({ summary: 'Try a fixed window, whose budget returns all at once' })
  fixedWindow(): object {
    return { budget: 'comes back whole, every ten seconds by the clock' };
  }

  @Get('sliding-window')
  @RateLimit({ name: 'sliding-window', strategy: 'slidingWindow', ...TEN_IN_TEN_SECONDS })
  @ApiOperation({ summary: 'Try a sliding window, where each request returns by itself' })
  slidingWindow(): object {
    return { budget: 'gets each request back ten seconds after it' };
  }

  @Get('token-bucket')
  @RateLimit({ name: 'token-bucket', strategy: 'tokenBucket', ...TEN_IN_TEN_SECONDS })
  @ApiOperation({ summary: 'Try a token bucket, which refills evenly' })
  tokenBucket(): object {
    return { budget: 'refills by one request a second' };
  }
}
