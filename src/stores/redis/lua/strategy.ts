import { ALL_STRATEGY_NAMES, type StrategyTraits, TRAITS } from '../../../core/strategy.js';

/**
 * A `Strategy` as Lua statements, which are pasted where the TypeScript calls a method. Redis builds a
 * script's functions and tables anew on every call, and working on local variables halves its time.
 * All of them see the fields of `BudgetState` and `Charge`, and `nowMs`.
 */
export interface LuaStrategy {
  /** Sets `used`. Unless the state has expired, it runs before `fallsTo` and `spend`. */
  readonly spentAt: string;
  /** Sets `atMs`, given `units`. */
  readonly fallsTo: string;
  /** Brings `used` up to date, and sets `atMs` to when the cost lapses, given `lapsesByMs`. */
  readonly spend: string;
  readonly refund: string;
}

/** Lua that runs the case which a variable names. Names with the same statements share one branch. */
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
