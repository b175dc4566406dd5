import { Controller, Get } from '@nestjs/common';
import { SkipRateLimit } from 'nestjs-rate-limits';

@Controller()
export class HomeController {
  /** No decorator, so the module's limit applies. */
  @Get()
  home(): object {
    return { message: 'Hello. The X-RateLimit headers show what you have left.' };
  }

  @Get('health')
  @SkipRateLimit()
  health(): object {
    return { status: 'ok' };
  }
}
