import { READ_CLOCK } from './commands-script.js';

// Each collection of records uses two keys: a hash of texts by id, and a sorted set of ids by their expiry time.

/** The most records that one call lists or expires, because Redis serves no checks while a script runs. */
const PAGE_SIZE = 250;

/**
 * The script that saves a record, or deletes it if no text is given, and removes some expired ones. It returns the
 * server's time, followed by 1 unless the call missed its deadline.
 */
export const WRITE_RECORD_SCRIPT = `
  local texts, expiries = KEYS[1], KEYS[2]
  local deadlineMs, appMs, graceMs, id, text, expiresAtMs = unpack(cjson.decode(ARGV[1]))
  ${READ_CLOCK}
  if serverMs > deadlineMs then return { serverMs } end
  local nowMs = appMs or serverMs
  local function whole(number) return string.format('%d', number) end

  if text then redis.call('HSET', texts, id, text) else redis.call('HDEL', texts, id) end
  if expiresAtMs then redis.call('ZADD', expiries, whole(expiresAtMs), id) else redis.call('ZREM', expiries, id) end

  local expired = redis.call('ZRANGEBYSCORE', expiries, '-inf', whole(nowMs), 'LIMIT', 0, ${PAGE_SIZE})
  if #expired > 0 then
    redis.call('HDEL', texts, unpack(expired))
    redis.call('ZREM', expiries, unpack(expired))
  end

  -- If every record expires, give both keys a TTL that ends after the last one, so that they go even with no more
  -- writes.
  local lastMs = redis.call('ZRANGE', expiries, -1, -1, 'WITHSCORES')[2]
  local allExpire = lastMs and redis.call('ZCARD', expiries) == redis.call('HLEN', texts)
  for _, key in ipairs(KEYS) do
    if allExpire then
      redis.call('PEXPIRE', key, whole(math.max(0, lastMs - nowMs) + graceMs))
    else
      redis.call('PERSIST', key)
    end
  end
  return { serverMs, 1 }`;

/** The script that takes an `HSCAN` cursor, and returns the next cursor and a page of ids and texts. */
export const LIST_RECORDS_SCRIPT = `return redis.call('HSCAN', KEYS[1], ARGV[1], 'COUNT', ${PAGE_SIZE})`;
