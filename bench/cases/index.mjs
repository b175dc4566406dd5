import { FULL_LOG_CASES } from './full-log.mjs';
import { HTTP_CASES } from './http.mjs';
import { LARGE_TABLE_CASES } from './large-table.mjs';
import { MEMORY_CASES, MEMORY_GROWTH_CASES } from './memory.mjs';
import { SHARED_STORE_CASES } from './shared-stores.mjs';

/** A case is `{ name, title, needs?, run(settings) }`, and `run` gives rows. Large tables slow a server, so they come last. */
export const CASES = [
  ...MEMORY_CASES,
  ...HTTP_CASES,
  ...SHARED_STORE_CASES,
  ...MEMORY_GROWTH_CASES,
  ...FULL_LOG_CASES,
  ...LARGE_TABLE_CASES,
];
