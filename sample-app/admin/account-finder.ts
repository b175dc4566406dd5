import { Injectable } from '@nestjs/common';
import type { RateLimitClientFinder } from 'nestjs-rate-limits/dashboard';
import { AccountsService } from '../accounts/accounts.service.js';

/** Lets an operator look a customer up by API key or by account id. */
@Injectable()
export class AccountFinder implements RateLimitClientFinder {
  constructor(private readonly accounts: AccountsService) {}

  /** The stand-in has what the policies read from a request: the key, the account and the login's username. */
  async requestFor(text: string): Promise<object | undefined> {
    const apiKey = (await this.accounts.keyOf(text)) ?? text;
    const account = await this.accounts.withKey(apiKey);
    return account && { headers: { 'x-api-key': apiKey }, account, body: { username: account.id } };
  }
}
