import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Controller, Get, Header, Module } from '@nestjs/common';
import { SkipRateLimit } from 'nestjs-rate-limits';

const asset = (name: string): Promise<string> => readFile(join(__dirname, 'public', name), 'utf8');

@Controller('playground')
@SkipRateLimit()
class PlaygroundController {
  @Get()
  @Header('Content-Type', 'text/html; charset=utf-8')
  @Header('Content-Security-Policy', "default-src 'self'; img-src data:")
  page(): Promise<string> {
    return asset('index.html');
  }

  @Get('playground.css')
  @Header('Content-Type', 'text/css; charset=utf-8')
  styles(): Promise<string> {
    return asset('playground.css');
  }

  @Get('playground.mjs')
  @Header('Content-Type', 'text/javascript; charset=utf-8')
  script(): Promise<string> {
    return asset('playground.mjs');
  }
}

/** A page that sends real requests to the three strategies, and draws which were admitted. */
@Module({ controllers: [PlaygroundController] })
export class PlaygroundModule {}
