-- Lists and counts runs. See `_search.py`.
--
-- A search goes through the blocks, newest first. In each it counts the runs that each filter has,
-- takes those of the filter with the fewest, and looks them up in the others' sets. A filter has:
--
--   newest(below)        the highest `n` under `below` that it may have, or nil
--   size(block)          how many of the block's runs it has
--   members(block, most) those runs, or at least the newest `most` of them
--   keep(members, block) those of some runs that it has

-- After about this many members, a script stops and says where to go on, so that others get a turn.
local SEARCH_STEP = 20000

local function select_members(members, test)
  local kept = {}
  for i, member in ipairs(members) do
    if test(member, i) then
      kept[#kept + 1] = member
    end
  end
  return kept
end

-- The runs that are in any of these sets, which have none in common.
local function in_sets(sets)
  local filter = {}
  sets = select_members(sets, function(set) return call('EXISTS', set) == 1 end)
  local function range(block)
    return '[' .. pad(block * BLOCK), '(' .. pad((block + 1) * BLOCK)
  end
  function filter.newest(below)
    local newest
    for _, set in ipairs(sets) do
      local member = call('ZRANGE', set, '(' .. pad(below), '-', 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
      newest = member and math.max(number_of(member), newest or 0) or newest
    end
    return newest
  end
  function filter.size(block)
    local size = 0
    for _, set in ipairs(sets) do
      size = size + call('ZLEXCOUNT', set, range(block))
    end
    return size
  end
  function filter.members(block, most)
    local members, low, high = {}, range(block)
    for _, set in ipairs(sets) do
      for _, member in ipairs(call('ZRANGE', set, high, low, 'BYLEX', 'REV', 'LIMIT', 0, most)) do
        members[#members + 1] = member
      end
    end
    return members
  end
  function filter.keep(members)
    local has = {}
    for _, set in ipairs(sets) do
      for i, score in ipairs(call('ZMSCORE', set, unpack(members))) do
        has[i] = has[i] or score
      end
    end
    return select_members(members, function(_, i) return has[i] end)
  end
  return filter
end

-- The end of the newest block that has runs and starts under `below`.
local function newest_of_any(below)
  local beyond = '(' .. block_name(block_of(below - 1) + 1)
  local member = call('ZRANGE', IDS, beyond, '-', 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
  return member and math.min(below, (tonumber(member:match('^%x+'), 16) + 1) * BLOCK) - 1
end

local function with_prefix(prefix)
  local filter = { newest = newest_of_any }
  local function range(block)
    -- No UTF-8 text holds the byte 255.
    local first = block_name(block) .. prefix
    return '[' .. first, '(' .. first .. '\255'
  end
  function filter.size(block)
    return call('ZLEXCOUNT', IDS, range(block))
  end
  function filter.members(block)
    local low, high = range(block)
    local members = call('ZRANGE', IDS, low, high, 'BYLEX')
    for i, member in ipairs(members) do
      local id, n = member:match('^%x+ (.*) (%d+)$')
      members[i] = pad(n) .. id
    end
    return members
  end
  function filter.keep(members)
    return select_members(members, function(member) return member:sub(WIDTH + 1, WIDTH + #prefix) == prefix end)
  end
  return filter
end

local function created_between(since, before)
  local filter = { newest = newest_of_any }
  local low, high = since or '-inf', before and '(' .. before or 'inf'
  function filter.size(block)
    return call('ZCOUNT', times_set(block), low, high)
  end
  function filter.members(block)
    return call('ZRANGE', times_set(block), low, high, 'BYSCORE')
  end
  function filter.keep(members, block)
    local times = call('ZMSCORE', times_set(block), unpack(members))
    local from, to = tonumber(low), tonumber(before or 'inf')
    return select_members(members, function(_, i) return from <= tonumber(times[i]) and tonumber(times[i]) < to end)
  end
  return filter
end

local function filters_of(a)
  local filters, live = {}, true
  local function add(kind, names)
    local sets = {}
    for i, name in ipairs(names) do
      sets[i] = key(kind, name)
    end
    filters[#filters + 1] = #sets > 0 and in_sets(sets) or nil
  end
  for _, status in ipairs(a.statuses) do
    live = live and not ENDED[status]
  end
  add(live and 'live' or 'key', { a.key })
  add('parent', { a.parent })
  add('workflow', { a.workflow })
  for _, terms in ipairs(a.terms or {}) do
    add('term', terms)
  end
  filters[#filters + 1] = a.prefix and with_prefix(a.prefix)
  filters[#filters + 1] = (a.since or a['until']) and created_between(a.since, a['until'])
  if #a.statuses < 7 or #filters == 0 then
    add('status', a.statuses)
  end
  return filters
end

-- The filters that leave out some of a block's runs, narrowest first, or else any one of them.
local function narrowest_first(filters, block)
  local all, needed = call('ZCARD', times_set(block)), {}
  for _, filter in ipairs(filters) do
    filter.found = filter.size(block)
    if filter.found == 0 then
      return { filter }
    elseif filter.found < all then
      needed[#needed + 1] = filter
    end
  end
  table.sort(needed, function(x, y) return x.found < y.found end)
  return needed[1] and needed or { filters[1] }
end

local function common_members(filters, block, most)
  local members = filters[1].members(block, filters[2] and BLOCK or most)
  for i = 2, #filters do
    members = #members > 0 and filters[i].keep(members, block) or members
  end
  return members
end

-- Calls `visit` with each block that may have matches under `below`, and the filters that it needs.
-- `visit` says how many members it went through, or nil to stop. Returns where to go on, if at all.
local function each_block(a, below, visit)
  local filters, work = filters_of(a), 0
  while work < SEARCH_STEP do
    for _, filter in ipairs(filters) do
      local newest = filter.newest(below)
      if not newest then
        return nil
      end
      below = newest + 1
    end
    local block = block_of(below - 1)
    local needed = narrowest_first(filters, block)
    local members = needed[1].found == 0 and 0 or visit(block, needed, below)
    if not members or block == 0 then
      return nil
    end
    below, work = block * BLOCK, work + members + 20 * #filters
  end
  return below
end

local function after_newest()
  return (tonumber(call('GET', key('counter'))) or 0) + 1
end

-- Matching runs created before number `start`, newest first, and where to go on if they are cut.
local function matching(a, start)
  local rows, limit = {}, a.limit or math.huge
  local rest = each_block(a, start or after_newest(), function(block, filters, below)
    -- The first block may have runs that are newer than `start`.
    local newer = start and block == block_of(start) and BLOCK or 0
    local found, by_number = {}, {}
    for _, member in ipairs(common_members(filters, block, math.min(BLOCK, limit - #rows + newer))) do
      local n = number_of(member)
      found[#found + 1], by_number[n] = n < below and n or nil, member
    end
    table.sort(found)
    for i = #found, math.max(1, #found - (limit - #rows) + 1), -1 do
      rows[#rows + 1] = fetch_member(by_number[found[i]])
    end
    return #rows < limit and filters[1].found + 10 * #found or nil
  end)
  return rows, rest
end

function procedures.list(a)
  local after = a.after and fetch(a.after)
  if a.after and not (after or a.below) then
    return {}
  elseif #a.statuses == 0 then
    return { rows = {} }
  end
  local rows, below = matching(a, a.below or after and after.n)
  return { rows = rows, below = below }
end

function procedures.count(a)
  local count = 0
  local below = each_block(a, a.below or after_newest(), function(block, filters)
    count = count + (filters[2] and #common_members(filters, block) or filters[1].found)
    return filters[2] and filters[1].found * #filters or 0
  end)
  return { count = count, below = below }
end

function procedures.counts()
  local flat, counts = call('HGETALL', key('counts')), {}
  for i = 1, #flat, 2 do
    local status, lane = flat[i]:match('^(%a+) (.*)$')
    counts[#counts + 1] = { lane = lane, status = status, runs = tonumber(flat[i + 1]) }
  end
  return counts
end

