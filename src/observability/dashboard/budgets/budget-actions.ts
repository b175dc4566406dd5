import { Inject, Injectable } from '@nestjs/common';
import {
  CommandSkippedError,
  invalid,
  RateLimitConfigError,
  StoreUnavailableError,
} from '../../../core/errors.js';
import { parseOption, seconds, toMs } from '../../../core/options.js';
import type { Adjustment } from '../../../limiter/reporting/events.js';
import { type ClientQuery, parseQuery, QUERY_LOCATION } from '../client-query.js';
import { SharedFigures } from '../figures/shared-figures.js';
import { LimiterPort } from '../limiter-port.js';
import { assertBlockSparesOperator } from '../lockout.js';
import type { ClientReport } from '../views.js';
import { ClientReports, labelOfSubject, warningAbout } from './client-reports.js';
import { Subjects } from './subjects.js';

/** Looks up, resets, blocks and unblocks a client in the store. Each method returns the client's report afterwards. */
@Injectable()
export class BudgetActions {
  constructor(
    @Inject(LimiterPort) private readonly limiter: LimiterPort,
    @Inject(SharedFigures) private readonly figures: SharedFigures,
    @Inject(Subjects) private readonly subjects: Subjects,
    @Inject(ClientReports) private readonly reports: ClientReports,
  ) {}

  async lookUp(body: unknown): Promise<ClientReport> {
    const query = parseQuery(body);
    const figures = await this.figures.all();
    return this.reports.report(await this.subjects.find(query, figures), figures);
  }

  reset(body: unknown): Promise<ClientReport> {
    return this.adjust('reset', parseQuery(body), 'A reset');
  }

  block(body: unknown, req: object): Promise<ClientReport> {
    const query = parseQuery(body);
    const blockSeconds = parseOption(seconds(1), 'seconds', query.seconds, QUERY_LOCATION);
    return this.adjust('block', query, `A block of ${blockSeconds} s`, { blockMs: toMs(blockSeconds), req });
  }

  unblock(body: unknown): Promise<ClientReport> {
    this.limiter.offer.require('unblock', 'lifting a block (a reset ends one too)');
    return this.adjust('unblock', parseQuery(body), 'A lifted block');
  }

  private async adjust(
    kind: Adjustment,
    query: ClientQuery,
    action: string,
    block?: { readonly blockMs: number; readonly req: object },
  ): Promise<ClientReport> {
    const figures = await this.figures.all();
    const subject = await this.subjects.find(query, figures);
    const budgets = (await this.reports.budgetsOf(subject, figures)).filter(
      ({ view }) => view.id === (query.budget ?? view.id),
    );
    const label = labelOfSubject(subject, budgets);
    if (budgets.length === 0 && !query.budget)
      throw new RateLimitConfigError(`No budget of ${label} is known. Type the key itself.`);
    if (budgets.length === 0)
      throw invalid('budget', query.budget, QUERY_LOCATION, 'Look the client up again.');
    if (block) for (const { charge } of budgets) assertBlockSparesOperator(this.limiter, block.req, charge);
    if (block && budgets.every(({ view }) => view.blockObstacle))
      throw new RateLimitConfigError(`Not blocked. ${budgets[0].view.blockObstacle}`);

    const results = await Promise.allSettled(
      budgets.map(({ charge }) => this.limiter.adjust(kind, { ...charge, blockMs: block?.blockMs ?? 0 })),
    );
    const errors = results.flatMap((result) =>
      result.status === 'rejected' ? [result.reason as unknown] : [],
    );
    if (errors.length === results.length && errors.every((error) => error instanceof CommandSkippedError))
      throw errors[0];

    const names = new Set(budgets.map(({ view }) => `policy ${JSON.stringify(view.policy)}`));
    const isEvery = !query.budget && !subject.standIn && !subject.typed.budgetDigests;
    const where = isEvery ? 'all policies' : [...names].join(', ');
    const unconfirmedNote = errors.length > 0 ? ' The store did not confirm it.' : '';
    this.limiter.events.emit('notice', `${action} from the dashboard: ${label}, ${where}.${unconfirmedNote}`);
    if (errors.length > 0)
      throw new StoreUnavailableError('The store did not confirm every change.', { cause: errors[0] });
    return { ...(await this.reports.report(subject, figures)), warning: warningAbout(budgets) };
  }
}
