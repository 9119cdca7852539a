-- The procedures that only read.

local function lane_wake(lane, group)
  return call('ZRANGE', due_set(lane, group), 0, 0, 'WITHSCORES')[2]
end

local function dead_workers(except)
  local dead = {}
  for _, worker in ipairs(call('ZRANGE', key('workers'), '-inf', clock(), 'BYSCORE')) do
    if worker ~= except then
      dead[#dead + 1] = worker
    end
  end
  return dead
end

function procedures.peek(a)
  local lanes = {}
  for _, lane in ipairs(call('HKEYS', key('lanes'))) do
    lanes[lane] = lane_wake(lane, a.group)
  end
  return { lanes = lanes, dead = #dead_workers(a.worker) > 0 }
end

function procedures.get(a)
  local rows = {}
  for _, id in ipairs(a.ids) do
    rows[#rows + 1] = fetch(id)
  end
  return { rows = rows }
end

function procedures.read(a)
  local page = { row = fetch(a.run) }
  for _, part in ipairs({ 'entries', 'emits', 'messages' }) do
    if page.row and a[part] then
      local items
      if part == 'entries' and a[part] == '-1' and a.limit ~= 0 then
        items = call('ZRANGE', key(part, a.run), -1, -1)
      else
        local first = a[part]:sub(1, 1) == '-' and '-' or '[' .. pad(a[part])
        items = call('ZRANGE', key(part, a.run), first, '+', 'BYLEX', 'LIMIT', 0, a.limit or -1)
      end
      for i, item in ipairs(items) do
        items[i] = { item:sub(1, WIDTH), item:sub(WIDTH + 1) }
      end
      page[part] = items
    end
  end
  return page
end

-- Matching runs created before number `below`, newest first, by way of the narrowest index.
local function matching(a, below)
  local statuses, indexes, live, listed = {}, {}, true, 0
  for i, status in ipairs(a.statuses) do
    statuses[status], indexes[i] = true, key('status', status)
    live = live and not ENDED[status]
    listed = listed + call('ZCARD', indexes[i])
  end
  if a.key then
    indexes = { key(live and 'live' or 'key', a.key) }
  elseif a.parent then
    indexes = { key('parent', a.parent) }
  elseif a.workflow and not live and call('ZCARD', key('workflow', a.workflow)) < listed then
    indexes = { key('workflow', a.workflow) }
  end

  local rows, limit = {}, a.limit or math.huge
  for _, index in ipairs(indexes) do
    local from, count = below and '(' .. pad(below) or '+', 0
    while count < limit do
      local members = call('ZRANGE', index, from, '-', 'BYLEX', 'REV', 'LIMIT', 0, math.min(limit, 200))
      for _, member in ipairs(members) do
        local row = fetch_member(member)
        if
          statuses[row.status]
          and (not a.workflow or row.workflow == a.workflow)
          and (not a.parent or row.parent == a.parent)
        then
          rows[#rows + 1], count = row, count + 1
        end
      end
      if #members == 0 then
        break
      end
      from = '(' .. members[#members]
    end
  end
  table.sort(rows, function(x, y) return x.n > y.n end)
  while #rows > limit do
    rows[#rows] = nil
  end
  return rows
end

function procedures.list(a)
  local after = a.after and fetch(a.after)
  if a.after and not after then
    return {}
  end
  return { rows = matching(a, after and after.n) }
end

function procedures.documents(a)
  -- No UTF-8 text holds the byte 255.
  local names = call('ZRANGE', key('names'), '[' .. a.prefix, '(' .. a.prefix .. '\255', 'BYLEX')
  local documents = {}
  for i, name in ipairs(names) do
    local document = cjson.decode(call('HGET', key('documents'), name))
    documents[i] = { name, document.text, document.version }
  end
  return { documents = documents }
end

