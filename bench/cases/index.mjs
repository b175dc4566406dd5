import { GROWTH_CASES } from './growth.mjs';
import { HTTP_CASES } from './http.mjs';
import { LOADING_CASE } from './loading.mjs';
import { MEMORY_SIZE_CASES } from './memory-size.mjs';
import { OPTION_CASES } from './options.mjs';
import { OVERLOAD_CASES } from './overload.mjs';
import { PEER_CASES } from './peers.mjs';
import { PREFETCH_CASES } from './prefetch.mjs';
import { RELEASE_CASES } from './release.mjs';
import { THROTTLER_CASES } from './throttler.mjs';

/** A case is `{ name, needs, run(settings) }`, and `run` gives rows. The tables list them in this order. */
export const CASES = [
  ...PEER_CASES,
  ...OPTION_CASES,
  ...HTTP_CASES,
  ...PREFETCH_CASES,
  LOADING_CASE,
  ...THROTTLER_CASES,
  ...OVERLOAD_CASES,
  ...RELEASE_CASES,
  ...MEMORY_SIZE_CASES,
  ...GROWTH_CASES,
];
