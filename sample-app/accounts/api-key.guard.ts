import type { IncomingMessage } from 'node:http';
import { type CanActivate, type ExecutionContext, Injectable, UnauthorizedException } from '@nestjs/common';
import { AccountsService, type Plan } from './accounts.service.js';

export type ApiRequest = IncomingMessage & { plan: Plan };

@Injectable()
export class ApiKeyGuard implements CanActivate {
  constructor(private readonly accounts: AccountsService) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const req = context.switchToHttp().getRequest<ApiRequest>();
    const plan = await this.accounts.planOf(req.headers['x-api-key']);
    if (!plan) throw new UnauthorizedException('Send X-API-Key: free-key, or pro-key.');
    req.plan = plan;
    return true;
  }
}
