import { ALL_STRATEGY_NAMES, type StrategyTraits, TRAITS } from '../../../core/strategy.js';

/**
 * A `Strategy` as Lua statements, which are pasted in where the TypeScript calls a method. They are not functions,
 * because Redis recreates a script's functions and tables on every call, which would double its time. The statements
 * can use `nowMs` and the fields of `BudgetState` and `Charge` as local variables.
 */
export interface LuaStrategy {
  /**
   * Lua that sets `used` to the units that count at `nowMs`. Unless the state has expired, it runs before `fallsTo` and
   * `spend`.
   */
  readonly spentAt: string;
  /** Lua that sets `atMs` to the first time at which no more than `units` count. */
  readonly fallsTo: string;
  /**
   * Lua that spends `cost`, updates `used`, and sets `atMs` to when the cost lapses. `lapsesByMs` may cap that time.
   */
  readonly spend: string;
  readonly refund: string;
}

/** Returns a Lua `if` chain that runs the case named by `variable`. Cases with the same statements share one branch. */
export function switchOn(variable: string, cases: Readonly<Record<string, string>>): string {
  const branches = [...new Set(Object.values(cases))].filter(Boolean).map((statements) => {
    const names = Object.keys(cases).filter((name) => cases[name] === statements);
    return `if ${names.map((name) => `${variable} == '${name}'`).join(' or ')} then ${statements}\n`;
  });
  return `${branches.join('else')} end`;
}

/** Returns a Lua condition that is true when the variable `strategy` names a strategy with this trait. */
export function hasTrait(trait: keyof StrategyTraits): string {
  const names = ALL_STRATEGY_NAMES.filter((name) => TRAITS[name][trait]);
  return `(${names.map((name) => `strategy == '${name}'`).join(' or ')})`;
}
