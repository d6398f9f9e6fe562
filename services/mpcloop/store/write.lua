-- Backend.write as one atomic step.
-- KEYS: the table of each expected cell, the table of each cell, then a stream and its usage
-- for each entry. ARGV: those three counts, then the fields of each item in the same order.
-- An empty string stands for an absent cell.
--
-- At maxmemory, Redis refuses a script only if its first write takes memory. So removal comes
-- first: a full Redis refuses a log that would grow, but not a rollback or a log at its budget.
local expected, cells, entries = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local k, a = 1, 4

for _ = 1, expected do
  if (redis.call('HGET', KEYS[k], ARGV[a]) or '') ~= ARGV[a + 1] then return 0 end
  k, a = k + 1, a + 2
end

for _ = 1, cells do
  redis.call('HDEL', KEYS[k], ARGV[a])
  if ARGV[a + 1] ~= '' then redis.call('HSET', KEYS[k], ARGV[a], ARGV[a + 1]) end
  k, a = k + 1, a + 2
end

for _ = 1, entries do
  local stream, usage = KEYS[k], KEYS[k + 1]
  local payload, added, budget = ARGV[a], tonumber(ARGV[a + 1]), tonumber(ARGV[a + 2])
  local old = redis.call('HMGET', usage, 'first', 'last', 'bytes', 'records', 'dropped')
  local first, last = tonumber(old[1] or 1), (old[2] or 0) + 1
  local bytes, records, dropped = (old[3] or 0) + #payload, (old[4] or 0) + added, old[5] or 0
  if redis.call('EXISTS', stream) == 0 then  -- new, or deleted by hand
    first, bytes, records, dropped = last, #payload, added, dropped + records - added
  end
  while bytes > budget and first < last do
    local oldest = redis.call('XRANGE', stream, first, first)[1][2]
    first, bytes = first + 1, bytes - #oldest[4]
    records, dropped = records - oldest[2], dropped + oldest[2]
  end
  if old[1] and first > tonumber(old[1]) then redis.call('XTRIM', stream, 'MINID', first) end
  redis.call('XADD', stream, last, 'records', added, 'payload', payload)
  redis.call('HSET', usage,
    'first', first, 'last', last, 'bytes', bytes, 'records', records, 'dropped', dropped)
  k, a = k + 2, a + 3
end
return 1
