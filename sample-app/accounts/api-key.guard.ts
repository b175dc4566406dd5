import type { IncomingMessage } from 'node:http';
import { type CanActivate, type ExecutionContext, Injectable, UnauthorizedException } from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import { type Account, AccountsService } from './accounts.service.js';
import { IS_PUBLIC } from './public.decorator.js';

export type ApiRequest = IncomingMessage & { account: Account };

/** The app's global guard: every route needs an API key, unless it is `@Public()`. */
@Injectable()
export class ApiKeyGuard implements CanActivate {
  constructor(
    private readonly accounts: AccountsService,
    private readonly reflector: Reflector,
  ) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    if (this.reflector.getAllAndOverride(IS_PUBLIC, [context.getHandler(), context.getClass()])) return true;
    const req = context.switchToHttp().getRequest<ApiRequest>();
    const account = await this.accounts.withKey(req.headers['x-api-key']);
    if (!account) throw new UnauthorizedException('Send X-API-Key: free-key, or pro-key.');
    req.account = account;
    return true;
  }
}
