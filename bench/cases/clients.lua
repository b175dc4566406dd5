-- For wrk: requests from so many addresses in turn, and a summary as JSON. `addressOf` in http.mjs agrees.
local requests, sent = {}, 0

-- Arguments: how many addresses, and how many requests earlier runs sent.
function init(args)
  sent = tonumber(args[2])
  for i = 0, tonumber(args[1]) - 1 do
    local address = string.format('198.18.%d.%d', math.floor(i / 256), i % 256)
    requests[i + 1] = wrk.format(nil, nil, { ['X-Forwarded-For'] = address })
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format('{"requests":%d,"microseconds":%d,"failures":%d}', summary.requests, summary.duration, failures))
end
