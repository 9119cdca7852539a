-- What a store keeps in Redis. Each key is PREFIX:kind/name; a prefix has no slash.
--
--   version/                        the schema version
--   counter/                        the number `n` of the last run created
--   runs/                           hash: id -> row, as JSON
--   entries/ID emits/ID messages/ID sorted sets of a padded number followed by the text
--   dedupes/ID  attached/ID         hashes of dedupe keys, and of the names of a run's documents
--   status/S workflow/W parent/ID group/G key/K live/K owned/WORKER
--                                   sorted sets of runs, each as padded `n` followed by its id
--   due/LANE  due/LANE/GROUP        the runs that lack only time to be due, scored by `wake_at`
--   lanes/                          hash of every lane that a run has had
--   documents/  names/              hash: name -> document, and the names in order
--   workers/                        sorted set, scored by when the lease ends
--   receipt/WRITER                  a writer's last call and its result; expires
--   staged/BATCH                    hash of the parts of a large batch, until it is applied; expires
--
-- Scores are 0 unless given above, so members sort as text. That keeps all 63 bits of a cursor.

local call, PREFIX, CHANNEL = redis.call, ARGV[1] .. ':', ARGV[2]
local WIDTH = 19
local ENDED = { completed = true, failed = true, cancelled = true }
local procedures = {}

local function key(kind, name)
  return PREFIX .. kind .. '/' .. (name or '')
end

local function due_set(lane, group)
  return key('due', group and lane .. '/' .. group or lane)
end

local RUNS = key('runs')

local found = call('GET', key('version'))
if not found then
  return redis.error_reply('ERR the store is gone: Redis was flushed, or restarted without its data')
elseif found ~= VERSION then
  return redis.error_reply('ERR the store now has schema version ' .. found .. ': upgrade tercet')
end

local function pad(number)
  local digits = type(number) == 'string' and number or string.format('%.0f', number)
  return string.rep('0', WIDTH - #digits) .. digits
end

local function fetch(id)
  local text = call('HGET', RUNS, id)
  return text and cjson.decode(text) or nil
end

local function fetch_member(member)
  return fetch(member:sub(WIDTH + 1))
end

local function clock()
  local time = call('TIME')
  return time[1] + time[2] / 1e6
end

