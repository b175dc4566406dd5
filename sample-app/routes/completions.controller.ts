import { setTimeout as sleep } from 'node:timers/promises';
import { Body, Controller, Get, HttpCode, Post, Req, Res } from '@nestjs/common';
import { ApiBadRequestResponse, ApiOkResponse, ApiOperation, ApiTags } from '@nestjs/swagger';
import type { Response } from 'express';
import { RateLimit, RateLimitService } from 'nestjs-rate-limits';
import { ApiNeedsKey } from '../accounts/api-key.decorator.js';
import type { ApiRequest } from '../accounts/api-key.guard.js';
import { ApiJsonBody } from './json-body.decorator.js';

const MAX_TOKENS = 100;
const MS_PER_TOKEN = 5;

/** Stands for a language model. It says the prompt back, a word for a token. */
async function* complete(prompt: unknown): AsyncIterable<string> {
  const words = typeof prompt === 'string' ? prompt.match(/\S+/g) : null;
  for (const word of words?.slice(0, MAX_TOKENS) ?? []) yield await sleep(MS_PER_TOKEN, `${word} `);
}

@Controller('api')
@ApiTags('Tokens')
@ApiNeedsKey()
export class CompletionsController {
  constructor(private readonly rateLimits: RateLimitService) {}

  /** The longest answer is charged first, so that calls in parallel cannot overspend. */
  @Post('completions')
  @HttpCode(200)
  @RateLimit({ policy: 'tokens', cost: MAX_TOKENS, inherit: true })
  @ApiOperation({
    summary: 'Stream an answer, charged by its tokens',
    description: `It says the prompt back, a token for each word, up to ${MAX_TOKENS}. Only those tokens stay charged.`,
  })
  @ApiJsonBody({ prompt: 'one token for each word' })
  @ApiOkResponse({ description: 'The answer.', content: { 'text/plain': {} } })
  @ApiBadRequestResponse({ description: 'The body is not valid JSON.' })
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
  @ApiOperation({ summary: "See this month's tokens" })
  @ApiOkResponse({ description: 'The tokens that are used, the allowance, and when it renews.' })
  async usage(@Req() req: ApiRequest): Promise<object> {
    const { used, limit, resetAtMs } = await this.rateLimits.peek({ req }, 'tokens');
    return { plan: req.account.plan, used, limit, ...(used > 0 && { renewsAt: new Date(resetAtMs) }) };
  }
}
