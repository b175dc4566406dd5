import { Controller, Get, Header, Req, Res } from '@nestjs/common';
import type { Request, Response } from 'express';
import { SkipRateLimit } from 'nestjs-rate-limits';
import { Public } from '../accounts/public.decorator.js';
import { servePublicFile } from '../playground/public-files.js';

@Controller()
@Public()
export class HomeController {
  /** No limit of its own, so the module's applies. A browser gets a page, and any other client JSON. */
  @Get()
  @Header('Vary', 'Accept')
  async home(@Req() req: Request, @Res({ passthrough: true }) res: Response): Promise<object | string> {
    if (req.accepts('json', 'html') === 'html') return servePublicFile('home.html', res);
    return { message: 'Hello. The X-RateLimit headers show what you have left.' };
  }

  @Get('health')
  @SkipRateLimit()
  health(): object {
    return { status: 'ok' };
  }
}
