-- What a store keeps in Redis. Each key is PREFIX:kind/name; a prefix has no slash.
--
--   version/                        the schema version
--   upgrade/                        how far an upgrade from version 1 has got, until it is done
--   counter/                        the number `n` of the last run created
--   runs/                           hash: id -> row, as JSON
--   entries/ID emits/ID messages/ID sorted sets of a padded number followed by the text
--   dedupes/ID  attached/ID         hashes of dedupe keys, and of the names of a run's documents
--   status/S workflow/W parent/ID group/G key/K live/K owned/WORKER term/TERM
--                                   sorted sets of runs, each as padded `n` followed by its id
--   ready/LEVEL  ready/LEVEL/GROUP  the runs that lack only time to be due, scored by `wake_at`
--   fair/LEVEL/KEY  fair/LEVEL      the same runs by fair key, and each KEY that has any
--   levels/                         each LEVEL that has runs: a priority, a status and a lane
--   times/BLOCK                     the runs of a block, scored by `created`
--   ids/                            sorted set of each run's block, id and `n`
--   counts/                         hash: a status and a lane -> how many runs have them
--   documents/  names/              hash: name -> document, and the names in order
--   workers/                        sorted set, scored by when the lease ends
--   receipt/WRITER                  a writer's last call and its result; expires
--   staged/BATCH                    hash of the parts of a large batch, until it is applied; expires
--
-- Scores are 0 unless given above, so members sort as text. That keeps all 63 bits of a cursor.

local call, PREFIX, CHANNEL = redis.call, ARGV[1] .. ':', ARGV[2]
local WIDTH, BLOCK = 19, 1024
local ENDED = { completed = true, failed = true, cancelled = true }
local procedures = {}

local function key(kind, name)
  return PREFIX .. kind .. '/' .. (name or '')
end

local function level_name(level)
  return level.priority .. ' ' .. level.status .. ' ' .. level.lane
end

local function ready_set(level, group)
  return key('ready', group and level .. '/' .. group or level)
end

local function fair_set(level, fair_key)
  return key('fair', fair_key and level .. '/' .. fair_key or level)
end

local function block_of(n)
  return math.floor(n / BLOCK)
end

local function block_name(block)
  return string.format('%010x ', block)
end

local function times_set(block)
  return key('times', string.format('%x', block))
end

local RUNS, IDS, LEVELS = key('runs'), key('ids'), key('levels')

local found = call('GET', key('version'))
if not found then
  return redis.error_reply('ERR the store is gone: Redis was flushed, or restarted without its data')
elseif tonumber(found) > tonumber(VERSION) or found ~= VERSION and PROCEDURE ~= 'upgrade' then
  return redis.error_reply('ERR the store now has schema version ' .. found .. ': upgrade tercet')
end

local function pad(number)
  local digits = type(number) == 'string' and number or string.format('%.0f', number)
  return string.rep('0', WIDTH - #digits) .. digits
end

local function number_of(member)
  return tonumber(member:sub(1, WIDTH))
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

