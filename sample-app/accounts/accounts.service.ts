import { Injectable } from '@nestjs/common';

export interface Account {
  readonly id: string;
  readonly plan: keyof typeof PLANS;
  /** Its billing months start on this day and time. */
  readonly subscribedAt: Date;
}

export const PLANS = {
  free: { requestsPerHour: 25, tokensPerMonth: 1000 },
  pro: { requestsPerHour: 1000, tokensPerMonth: 1_000_000 },
};

const ACCOUNTS_BY_KEY = new Map<unknown, Account>([
  ['free-key', { id: 'alice', plan: 'free', subscribedAt: new Date('2024-01-15T09:00Z') }],
  ['pro-key', { id: 'bob', plan: 'pro', subscribedAt: new Date('2024-03-31T18:30Z') }],
]);

/** Stands for the users and billing of a real app. */
@Injectable()
export class AccountsService {
  async withKey(apiKey: unknown): Promise<Account | undefined> {
    return ACCOUNTS_BY_KEY.get(apiKey);
  }

  async keyOf(accountId: string): Promise<unknown> {
    return [...ACCOUNTS_BY_KEY].find(([, { id }]) => id === accountId)?.[0];
  }

  async isPassword(username: string, password: unknown): Promise<boolean> {
    return username === 'alice' && password === 'wonderland';
  }
}
