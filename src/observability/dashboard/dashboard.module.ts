import { type CanActivate, type DynamicModule, Module, type ModuleMetadata, type Type } from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { invalid, RateLimitConfigError } from '../../core/errors.js';
import { flag, parseOptions, type Parsers } from '../../core/options.js';
import { DecisionCounterModule } from '../decision-counter.js';
import { ActiveBlocks } from './budgets/active-blocks.js';
import { BudgetActions } from './budgets/budget-actions.js';
import { ClientReports } from './budgets/client-reports.js';
import { Subjects } from './budgets/subjects.js';
import {
  FINDER_FIX,
  FINDER_OPTION,
  isFinder,
  type RateLimitClientFinder,
  StandIns,
} from './client-finder.js';
import { createController } from './dashboard.controller.js';
import { BlockRecorder } from './figures/block-recorder.js';
import { HandlerChecks } from './figures/handler-checks.js';
import { IS_SHARED, SharedFigures } from './figures/shared-figures.js';
import { TrafficRecorder } from './figures/traffic-recorder.js';
import { LimiterPort } from './limiter-port.js';
import { OverrideActions } from './override-actions.js';
import { Overviews } from './overviews.js';
import { RouteList } from './route-list.js';

/** A guard for the dashboard, given as a class or an instance. */
export type DashboardGuard = Type<CanActivate> | CanActivate;

/** The options of `RateLimitDashboardModule.forRoot`. */
export interface RateLimitDashboardOptions {
  /** The guard that decides who may use the dashboard, as for `@UseGuards`. If there are several, all must allow it. */
  guard: DashboardGuard | readonly DashboardGuard[];
  /** Where the page is served, below any global prefix. Default `'rate-limits'`. */
  path?: string;
  /** The modules that export what the guard and the `clientFinder` inject. */
  imports?: ModuleMetadata['imports'];
  /**
   * Decorators for the dashboard's controller, such as the app's `Public()`, so that a global guard lets `guard`
   * decide.
   */
  decorators?: readonly ClassDecorator[];
  /**
   * Each process publishes its figures to the store, so that any one shows them all. This stores the addresses
   * of top and blocked clients, for as long as the page shows them. Default `false`.
   */
  shared?: boolean;
  /**
   * Turns what an operator types into a request of that customer, from which each policy computes its key and maximum.
   */
  clientFinder?: Type<RateLimitClientFinder> | RateLimitClientFinder;
}

const LOCATION = 'RateLimitDashboardModule.forRoot()';
const GUARD_FIX = 'Give a guard that admits only operators, as in { guard: AdminGuard }.';
const DECORATORS_FIX = 'Use an array of class decorators, as in [Public()].';

function isGuard(value: unknown): value is DashboardGuard {
  return typeof Object(typeof value === 'function' ? value.prototype : value).canActivate === 'function';
}

const PARSERS: Parsers<Required<RateLimitDashboardOptions>> = {
  guard: (value, reject) => {
    const guards = [value].flat();
    return guards.length > 0 && guards.every(isGuard) ? guards : reject(GUARD_FIX);
  },
  path: (value, reject) =>
    typeof value === 'string' && /^[\w./~-]+$/.test(value)
      ? value
      : reject("Use a path with no parameters, such as 'admin/rate-limits'."),
  imports: (value, reject) => (Array.isArray(value) ? value : reject('Use an array of modules.')),
  decorators: (value, reject) =>
    Array.isArray(value) && value.every((each) => typeof each === 'function')
      ? value
      : reject(DECORATORS_FIX),
  shared: flag,
  clientFinder: (value, reject) =>
    isFinder(value) || (typeof value === 'function' && value.prototype)
      ? (value as Type)
      : reject(FINDER_FIX),
};

/** Serves a page that shows who is being limited and why, and lets an operator block a client or change a limit. */
@Module({
  imports: [DecisionCounterModule, DiscoveryModule],
  providers: [
    LimiterPort,
    StandIns,
    HandlerChecks,
    TrafficRecorder,
    BlockRecorder,
    SharedFigures,
    Subjects,
    ClientReports,
    ActiveBlocks,
    BudgetActions,
    OverrideActions,
    Overviews,
    RouteList,
  ],
})
export class RateLimitDashboardModule {
  /**
   * Creates the dashboard's module. It throws a `RateLimitConfigError` if `guard` is missing or an option is invalid.
   */
  static forRoot(options: RateLimitDashboardOptions): DynamicModule {
    const parsed = parseOptions(PARSERS, options ?? {}, LOCATION);
    const { guard, path = 'rate-limits', imports = [], decorators = [], shared = false } = parsed;
    if (!guard) {
      throw new RateLimitConfigError(
        `Missing guard in ${LOCATION}: anyone could reset or block a client. ${GUARD_FIX}`,
      );
    }
    return {
      module: RateLimitDashboardModule,
      imports,
      controllers: [decorators.reduce(decorate, createController(path, [guard].flat()))],
      providers: [
        { provide: IS_SHARED, useValue: shared },
        { provide: FINDER_OPTION, useValue: parsed.clientFinder ?? null },
      ],
    };
  }
}

function decorate(controller: Type, decorator: ClassDecorator): Type {
  const decorated = decorator(controller) ?? controller;
  // Reject a result that is not the controller or a subclass. That catches `Public` written for `Public()`, which
  // returns a decorator and decorates nothing.
  if (decorated === controller || decorated.prototype instanceof controller) return decorated;
  throw invalid('decorators', decorator, LOCATION, DECORATORS_FIX);
}
