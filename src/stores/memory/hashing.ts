import { randomInt } from 'node:crypto';

/** Random seeds for the hashes, so that nobody can choose keys that collide. */
const SEEDS = [randomInt(2 ** 31), randomInt(2 ** 31)];
/** The cache of scope ids is cleared at this size. That happens only in an app that makes up scopes for each client. */
const MAX_CACHED_SCOPES = 4096;

/**
 * Hashes text to a 32-bit integer that is never 0, which marks an empty row. In a client's hash, the high bits choose a
 * shard and the low bits a row.
 */
export function hashOf(text: string, seed: number): number {
  let hash = seed | 0;
  for (let i = 0; i < text.length; i++) {
    hash = Math.imul(hash ^ text.charCodeAt(i), 0x5bd1e995);
    hash ^= hash >>> 15;
  }
  return Math.imul(hash, 0x2c1b3c6d) || 1;
}

/**
 * Maps each scope to a 53-bit hash, so that a budget takes the same memory however many scopes there are. Two scopes
 * have one chance in 10^16 of colliding.
 */
export class ScopeIds {
  private readonly cache = new Map<string, number>();
  private lastScope: string | undefined;
  private lastId = 0;

  of(scope: string): number {
    if (scope !== this.lastScope) {
      this.lastId = this.cache.get(scope) ?? this.add(scope);
      this.lastScope = scope;
    }
    return this.lastId;
  }

  private add(scope: string): number {
    const id = (hashOf(scope, SEEDS[0]) >>> 11) * 2 ** 32 + (hashOf(scope, SEEDS[1]) >>> 0);
    if (this.cache.size >= MAX_CACHED_SCOPES) this.cache.clear();
    this.cache.set(scope, id);
    return id;
  }
}
