import { NEST_LAB_STORAGE, OUR_STORAGE } from '../contestants.mjs';
import { openOurs } from './ours.mjs';
import { PEERS } from './peers.mjs';
import { openNestLabStorage, openOurStorage } from './throttler-storages.mjs';

const OTHERS = {
  ...PEERS,
  [OUR_STORAGE.library]: openOurStorage,
  [NEST_LAB_STORAGE.library]: openNestLabStorage,
};

/**
 * Each contestant behind one face: `check(key)` is its own call, `isSound` tells whether that call's answer
 * was an admission by the store, and `spent(key)` is what it has counted: nothing, if it `givesBack`.
 */
export function openLimiter({ contestant, place = { store: 'memory' }, limit }, ourOptions) {
  return contestant.library === 'ours'
    ? openOurs(contestant, place, limit, ourOptions)
    : OTHERS[contestant.library](place, limit, contestant);
}
