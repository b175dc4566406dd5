import { setTimeout as sleep } from 'node:timers/promises';
import { Body, Controller, Get, HttpCode, Post, Req, Res } from '@nestjs/common';
import type { Response } from 'express';
import { RateLimit, RateLimitService } from 'nestjs-rate-limits';
import type { ApiRequest } from '../accounts/api-key.guard.js';

const MAX_TOKENS = 100;
const MS_PER_TOKEN = 5;

/** Stands for a language model. It says the prompt back, a word for a token. */
async function* complete(prompt: unknown): AsyncIterable<string> {
  const words = typeof prompt === 'string' ? prompt.match(/\S+/g) : null;
  for (const word of words?.slice(0, MAX_TOKENS) ?? []) yield await sleep(MS_PER_TOKEN, `${word} `);
}

@Controller('api')
export class CompletionsController {
  constructor(private readonly rateLimits: RateLimitService) {}

  /** The longest answer is charged first, so that calls in parallel cannot overspend. */
  @Post('completions')
  @HttpCode(200)
  @RateLimit({ policy: 'tokens', cost: MAX_TOKENS, inherit: true })
  async stream(@Body('prompt') prompt: unknown, @Req() req: ApiRequest, @Res() res: Response): Promise<void> {
    let tokens = 0;
    res.type('text');
    try {
      for await (const token of complete(prompt)) {
        if (res.destroyed) break;
        res.write(token);
        tokens++;
      }
    } finally {
      await this.rateLimits.settle({ req }, { tokens });
    }
    res.end();
  }

  @Get('usage')
  async usage(@Req() req: ApiRequest): Promise<object> {
    const { used, limit, resetAtMs } = await this.rateLimits.peek({ req }, 'tokens');
    return { plan: req.account.plan, used, limit, ...(used > 0 && { renewsAt: new Date(resetAtMs) }) };
  }
}
