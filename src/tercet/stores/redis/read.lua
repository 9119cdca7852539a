-- The procedures that only read.

-- Each level that has runs, with the first of them and its due time.
local function levels(group)
  local found = {}
  for _, name in ipairs(call('ZRANGE', LEVELS, '0', '-1')) do
    local first = call('ZRANGE', ready_set(name, group), '0', '0', 'WITHSCORES')
    if first[1] then
      local priority, status, lane = name:match('^(%S+) (%a+) (.*)$')
      found[#found + 1] =
        { priority = tonumber(priority), status = status, lane = lane, first = first[1], due_at = first[2] }
    end
  end
  return found
end

-- For each other worker whose lease has run out, when it did.
function procedures.overdue(a)
  local flat, overdue = call('ZRANGE', key('workers'), '-inf', clock(), 'BYSCORE', 'WITHSCORES'), {}
  for i = 1, #flat, 2 do
    overdue[flat[i]] = flat[i + 1]
  end
  overdue[a.worker] = nil
  return overdue
end

function procedures.peek(a)
  return { levels = levels(a.group), dead = next(procedures.overdue(a)) ~= nil }
end

-- A level's fair keys from `start` on, each with its earliest due time.
function procedures.fair_keys(a)
  local level, keys = level_name(a.level), {}
  for i, name in ipairs(call('ZRANGE', fair_set(level), '[' .. a.start, '+', 'BYLEX', 'LIMIT', 0, a.limit)) do
    keys[i] = { name, call('ZRANGE', fair_set(level, name), 0, 0, 'WITHSCORES')[2] }
  end
  return { keys = keys }
end

function procedures.oldest_pending(a)
  local oldest, earliest = nil, tonumber(a.now)
  for _, level in ipairs(levels()) do
    local at = tonumber(level.due_at)
    if level.status == 'pending' and (at < earliest or at == earliest and (not oldest or level.first < oldest)) then
      oldest, earliest = level.first, at
    end
  end
  return { row = oldest and fetch_member(oldest) }
end

function procedures.get(a)
  local rows = {}
  for _, id in ipairs(a.ids) do
    rows[#rows + 1] = fetch(id)
  end
  return { rows = rows }
end

-- The rank in a run's entries, emits or messages of the first item numbered `number` or more.
local function rank_of(set, number)
  return tonumber(number) > 0 and call('ZLEXCOUNT', set, '-', '(' .. pad(number)) or 0
end

-- Adds to `numbers` those of the items from `low` and below `high`, until it has `most`. It counts
-- the items in ever smaller ranges, because fetching one for its number would copy its whole text.
local function find_numbers(set, low, high, most, numbers)
  local count = #numbers < most and rank_of(set, high) - rank_of(set, low) or 0
  if count >= high - low then
    for number = low, high - 1 do
      numbers[#numbers + 1] = number
    end
  elseif count > 0 then
    local middle = math.floor((low + high) / 2)
    find_numbers(set, low, middle, most, numbers)
    find_numbers(set, middle, high, most, numbers)
  end
  return numbers
end

-- Items are fetched one by one, since Redis cannot tell their sizes and any may be very large.
local function read_items(set, rank, limit, room)
  local items = {}
  while room > 0 and #items < limit do
    local place = string.format('%d', rank + #items)
    local item = call('ZRANGE', set, place, place)[1]
    if not item then
      break
    end
    items[#items + 1] = { item:sub(1, WIDTH), item:sub(WIDTH + 1) }
    room = room - (#item - WIDTH)
  end
  return items
end

function procedures.read(a)
  local page, limit = { row = fetch(a.run) }, a.limit or math.huge
  for _, part in ipairs({ 'entries', 'emits', 'messages' }) do
    local set = key(part, a.run)
    if part == 'entries' and a[part] == '-1' then
      page[part] = read_items(set, -1, math.min(limit, 1), a.size)
    elseif a[part] then
      page[part] = read_items(set, rank_of(set, a[part]), limit, a.size)
    end
  end
  if a.kept then
    page.first_seq = find_numbers(key('entries', a.run), 0, 2 ^ 40, 1, {})[1]
    page.unread = find_numbers(key('messages', a.run), 1, 2 ^ 40, math.huge, {})
  end
  return page
end

function procedures.message_ids(a)
  local scan = call('HSCAN', key('dedupes', a.run), a.cursor or '0', 'COUNT', a.limit)
  local ids = {}
  for i = 1, #scan[2], 2 do
    ids[#ids + 1] = scan[2][i]
  end
  return { ids = ids, cursor = scan[1] ~= '0' and scan[1] or nil }
end

function procedures.documents(a)
  -- No UTF-8 text holds the byte 255.
  local from, to = a.after and '(' .. a.after or '[' .. a.prefix, '(' .. a.prefix .. '\255'
  local documents, room = {}, a.size
  while room > 0 do
    local name = call('ZRANGE', key('names'), from, to, 'BYLEX', 'LIMIT', '0', '1')[1]
    if not name then
      break
    end
    local document = cjson.decode(call('HGET', key('documents'), name))
    documents[#documents + 1] = { name, document.text, document.version, document.run }
    from, room = '(' .. name, room - #document.text
  end
  return { documents = documents }
end

