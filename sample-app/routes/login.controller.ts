import { Body, Controller, HttpCode, Post, UnauthorizedException } from '@nestjs/common';
import { ApiBadRequestResponse, ApiOkResponse, ApiOperation, ApiUnauthorizedResponse } from '@nestjs/swagger';
import { RateLimit } from 'nestjs-rate-limits';
import { AccountsService } from '../accounts/accounts.service.js';
import { Public } from '../accounts/public.decorator.js';
import { ApiJsonBody } from './json-body.decorator.js';

interface Credentials {
  username?: unknown;
  password?: unknown;
}

/** The limit and the handler must agree on the account, or each spelling of a name would get its own guesses. */
function accountOf(body?: Credentials): string {
  return typeof body?.username === 'string' ? body.username.trim().toLowerCase() : '';
}

@Controller('login')
@Public()
@RateLimit(5, 60, 'slidingWindow')
export class LoginController {
  constructor(private readonly accounts: AccountsService) {}

  // On the class, a success of any other handler would clear the failures of the account that its body names.
  @Post()
  @HttpCode(200)
  @RateLimit({
    name: 'failed-logins',
    keyFunction: (req) => accountOf(req.body),
    // The key needs no guard. Checked together with the limit per IP, a refusal tells the longer wait.
    beforeGuards: true,
    maxRequests: 10,
    windowSeconds: 900,
    strategy: 'slidingWindow',
    count: 'failures',
    resetOnSuccess: true,
    inherit: true,
    message: 'Too many wrong passwords for this account.',
  })
  @ApiOperation({
    summary: 'Log in, with limits on guessing',
    description: 'Change the password to see wrong guesses counted.',
  })
  @ApiOkResponse({ description: 'The password is right.' })
  @ApiJsonBody({ username: 'alice', password: 'wonderland' })
  @ApiBadRequestResponse({ description: 'The body is not valid JSON.' })
  @ApiUnauthorizedResponse({ description: 'The username or password is wrong.' })
  async login(@Body() body?: Credentials): Promise<object> {
    const account = accountOf(body);
    if (await this.accounts.isPassword(account, body?.password)) return { welcome: account };
    throw new UnauthorizedException('Wrong username or password.');
  }
}
