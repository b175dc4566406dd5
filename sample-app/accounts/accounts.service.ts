import { Injectable } from '@nestjs/common';

export type Plan = 'free' | 'pro';

const REQUESTS_PER_HOUR: Record<Plan, number> = { free: 25, pro: 1000 };
const PLANS_BY_KEY = new Map<unknown, Plan>([
  ['free-key', 'free'],
  ['pro-key', 'pro'],
]);

/** Stands for the users and billing of a real app. */
@Injectable()
export class AccountsService {
  async planOf(apiKey: unknown): Promise<Plan | undefined> {
    return PLANS_BY_KEY.get(apiKey);
  }

  async requestsPerHour(plan: Plan): Promise<number> {
    return REQUESTS_PER_HOUR[plan];
  }

  async isPassword(username: string, password: unknown): Promise<boolean> {
    return username === 'alice' && password === 'wonderland';
  }
}
