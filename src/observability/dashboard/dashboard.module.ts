import { type CanActivate, type DynamicModule, Module, type ModuleMetadata, type Type } from '@nestjs/common';
import { RateLimitConfigError } from '../../core/errors.js';
import { parseOptions, type Parsers } from '../../core/options.js';
import { TallyModule } from '../tally.js';
import { Budgets } from './budgets.js';
import { createController } from './dashboard.controller.js';
import { Traffic } from './traffic.js';

/** A guard's class, or an instance. */
export type DashboardGuard = Type<CanActivate> | CanActivate;

/** The options of `RateLimitDashboardModule.forRoot`. */
export interface RateLimitDashboardOptions {
  /** Decides who may see the dashboard and act on it: what `@UseGuards` takes. Several must all agree. */
  guard: DashboardGuard | readonly DashboardGuard[];
  /** Where the page is served, below any global prefix. Default `'rate-limits'`. */
  path?: string;
  /** The modules that export what the guard injects. */
  imports?: ModuleMetadata['imports'];
}

const PLACE = 'RateLimitDashboardModule.forRoot()';
const GUARD_FIX = 'Give a guard that admits only operators, as in { guard: AdminGuard }.';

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
};

/** Serves a page that shows who is being limited and why, and lets an operator reset or block a client. */
@Module({ imports: [TallyModule], providers: [Traffic, Budgets] })
export class RateLimitDashboardModule {
  /** Throws without a `guard`. */
  static forRoot(options: RateLimitDashboardOptions): DynamicModule {
    const { guard, path = 'rate-limits', imports = [] } = parseOptions(PARSERS, options ?? {}, PLACE);
    if (!guard) {
      throw new RateLimitConfigError(
        `Missing guard in ${PLACE}: anyone could reset or block a client. ${GUARD_FIX}`,
      );
    }
    return {
      module: RateLimitDashboardModule,
      imports,
      controllers: [createController(path, [guard].flat())],
    };
  }
}
