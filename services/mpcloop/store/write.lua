-- Backend.write as one atomic step.
-- KEYS: the table of each expected cell, the table of each cell, then a stream and its usage
-- for each entry. ARGV: those three counts, TRIM_BLOCKS, then each item's fields in that order.
-- An empty string stands for an absent cell.
--
-- At maxmemory, Redis refuses a script only if its first write takes memory. So removal comes
-- first: a full Redis refuses a log that would grow, but not a rollback or a log at its budget.
local expected, cells, entries = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local trim_blocks, k, a = tonumber(ARGV[4]), 1, 5

-- Redis 7.2.0 to 7.2.4 would pass 100000000 on as 1e+8.
local function whole(number) return string.format('%.0f', number) end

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
  local furthest = math.min(last, first + trim_blocks)
  while bytes > budget and first < furthest do
    local oldest = redis.call('XRANGE', stream, whole(first), whole(first))[1][2]
    first, bytes = first + 1, bytes - #oldest[4]
    records, dropped = records - oldest[2], dropped + oldest[2]
  end
  if old[1] and first > tonumber(old[1]) then
    redis.call('XTRIM', stream, 'MINID', whole(first))
  end
  redis.call('XADD', stream, whole(last), 'records', whole(added), 'payload', payload)
  redis.call('HSET', usage, 'first', whole(first), 'last', whole(last),
    'bytes', whole(bytes), 'records', whole(records), 'dropped', whole(dropped))
  k, a = k + 2, a + 3
end
return 1
