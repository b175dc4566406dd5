import { Controller, Get, Header, Req, Res } from '@nestjs/common';
import { ApiOkResponse, ApiOperation } from '@nestjs/swagger';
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
  @ApiOperation({ summary: 'Say hello, under the default limit' })
  @ApiOkResponse({ description: 'A greeting, or the home page for a browser.' })
  async home(@Req() req: Request, @Res({ passthrough: true }) res: Response): Promise<object | string> {
    if (req.accepts('json', 'html') === 'html') return servePublicFile('home.html', res);
    return { message: 'Hello. The X-RateLimit headers show what you have left.' };
  }

  @Get('health')
  @SkipRateLimit()
  @ApiOperation({ summary: 'Check health, with no limit' })
  @ApiOkResponse({ description: 'The app is up.' })
  health(): object {
    return { status: 'ok' };
  }
}
