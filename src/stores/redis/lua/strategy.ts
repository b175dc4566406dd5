/**
 * A `Strategy` as Lua statements, which are pasted where the TypeScript calls a method. Redis builds a
 * script's functions and tables anew on every call, and working on local variables halves its time.
 * All of them see the fields of `BudgetState` and `Charge`, and `nowMs`.
 */
export interface LuaStrategy {
  /** Sets `counted`. Unless the state has expired, it runs before `fallsTo` and `spend`. */
  readonly spentAt: string;
  /** Sets `atMs`, given `units`. */
  readonly fallsTo: string;
  /** Sets `atMs` to when the cost lapses. */
  readonly spend: string;
  readonly refund: string;
}
