import { Controller, Get, Module, NotFoundException, Param, Res } from '@nestjs/common';
import { ApiExcludeController } from '@nestjs/swagger';
import type { Response } from 'express';
import { SkipRateLimit } from 'nestjs-rate-limits';
import { Public } from '../accounts/public.decorator.js';
import { servePublicFile } from './public-files.js';

const ASSETS = ['playground.css', 'playground.mjs', 'lane.mjs', 'strategies.mjs'];

@Controller('playground')
@Public()
@SkipRateLimit()
@ApiExcludeController()
class PlaygroundController {
  @Get()
  page(@Res({ passthrough: true }) res: Response): Promise<string> {
    return servePublicFile('index.html', res);
  }

  @Get(':name')
  asset(@Param('name') name: string, @Res({ passthrough: true }) res: Response): Promise<string> {
    if (!ASSETS.includes(name)) throw new NotFoundException();
    return servePublicFile(name, res);
  }
}

/** A page that sends real requests to the three strategies, and draws which were admitted. */
@Module({ controllers: [PlaygroundController] })
export class PlaygroundModule {}
