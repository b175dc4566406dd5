import { LEASE, LEASE_BYTES, Problem } from './budget-value.js';
import type { LuaStrategy } from './strategy.js';

// `leases` is a packed string, sorted by when they lapse, and `spent` is the sum of their costs. So only the two ends
// of the list need unpacking, however many leases there are.

/** Lua that sets `held` to the cost of the leases that have not lapsed, and `liveAt` to the offset of the first. */
const SKIP_LAPSED = `
  local held, liveAt = spent, 1
  while liveAt < #leases do
    local _, leaseCost, leaseMs = unpack('${LEASE}', leases, liveAt)
    if leaseMs > nowMs then break end
    held, liveAt = held - leaseCost, liveAt + ${LEASE_BYTES}
  end
  if not (held >= 0 and held % 1 == 0) then problem = ${Problem.corrupt} end`;

/**
 * Lua that removes the lapsed leases and the charge's own from `leases`. It sets `own` to the latter, if it was there.
 */
const TAKE_OUT = `
  ${SKIP_LAPSED}
  local ownAt, own = liveAt < #leases and liveAt - 1
  while ownAt do
    ownAt = string.find(leases, pack('<d', leaseId or 0), ownAt + 1, true)
    -- Accept a match only at the start of a lease, because the same bytes can occur inside another.
    if ownAt and ownAt % ${LEASE_BYTES} == 1 then break end
  end
  if ownAt then
    own = string.sub(leases, ownAt, ownAt + ${LEASE_BYTES - 1})
    held = held - select(2, unpack('${LEASE}', own))
    leases = string.sub(leases, liveAt, ownAt - 1) .. string.sub(leases, ownAt + ${LEASE_BYTES})
  elseif liveAt > 1 then
    leases = string.sub(leases, liveAt)
  end
  spent = held
  untilMs = leases == '' and 0 or unpack('<d', leases, #leases - 7)`;

/** Lua that inserts the charge's lease, old or new, at its sorted position, to last at least until `atMs`. */
const PUT_BACK = `
  local ownCost, ownMs = cost, 0
  if own then ownCost, ownMs = select(2, unpack('${LEASE}', own)) end
  atMs = max(atMs, ownMs)
  local before = #leases
  while before > 0 and unpack('<d', leases, before - 7) > atMs do before = before - ${LEASE_BYTES} end
  own = pack('${LEASE}', leaseId or 0, ownCost, atMs)
  leases = before == #leases and leases .. own or string.sub(leases, 1, before) .. own .. string.sub(leases, before + 1)
  spent, untilMs = spent + ownCost, max(untilMs, atMs)`;

/** Lua that extends the charge's lease if it still exists, and sets `atMs` to its new end. It also sets `used`. */
export const RENEW_LEASE = `
  ${TAKE_OUT}
  if own then
    atMs = nowMs + windowMs
    ${PUT_BACK}
  end
  used = spent`;

/** The Lua version of `strategies/concurrency.ts`. */
export const concurrency: LuaStrategy = {
  spentAt: `
    ${SKIP_LAPSED}
    used = held`,

  fallsTo: `atMs = 0`,

  spend: `
    ${TAKE_OUT}
    atMs = min(nowMs + windowMs, lapsesByMs or math.huge)
    ${PUT_BACK}
    used = spent`,

  refund: TAKE_OUT,
};
