-- The procedures that write.
--
-- Redis runs a script alone but cannot roll one back, even if it fails midway. So data changes only
-- through the functions below, which note how to take each change back. Journals may be too large
-- to copy for that, so they are deleted from last, when nothing else can fail.

-- Commands that take changes back, oldest first.
local undo = {}
-- What to delete last: each is a key, and how many of its first items, or nil for the whole key.
local doomed = {}
-- Whether some run got a new due time, and whether any was freed from its owner.
local work, freed = false, false

-- Seconds for which the parts of a large batch outlive a client that has stopped sending them.
local STAGED_SECONDS = 900

-- A score or value of nil deletes.
local function set_score(set, member, score)
  local old = call('ZSCORE', set, member)
  undo[#undo + 1] = old and { 'ZADD', set, old, member } or { 'ZREM', set, member }
  return score and call('ZADD', set, score, member) or call('ZREM', set, member)
end

local function set_field(hash, field, value)
  local old = call('HGET', hash, field)
  undo[#undo + 1] = old and { 'HSET', hash, field, old } or { 'HDEL', hash, field }
  return value and call('HSET', hash, field, value) or call('HDEL', hash, field)
end

-- Adds entries, emits or messages, numbered from `first`.
local function add_items(set, first, texts)
  local function number(i)
    -- A cursor is a string, which arithmetic would round.
    return pad(i == 1 and first or first + i - 1)
  end
  local from, to = '[' .. number(1), '(' .. number(#texts) .. '\255'
  if #texts == 0 then
    return
  elseif call('ZLEXCOUNT', set, from, to) > 0 then
    error('ERR a write repeats a number in ' .. set, 0)
  end
  undo[#undo + 1] = { 'ZREMRANGEBYLEX', set, from, to }
  local words = {}
  for i, text in ipairs(texts) do
    words[#words + 1], words[#words + 2] = '0', number(i) .. text
    if #words == 200 or i == #texts then
      call('ZADD', set, unpack(words))
      words = {}
    end
  end
end

-- Returns a function that takes back everything that is done from now on.
local function savepoint()
  local changes, deletions, had_work, had_freed = #undo, #doomed, work, freed
  return function()
    while #undo > changes do
      call(unpack(table.remove(undo)))
    end
    while #doomed > deletions do
      table.remove(doomed)
    end
    work, freed = had_work, had_freed
  end
end

local function delete_doomed()
  local deleted = {}
  for _, each in ipairs(doomed) do
    local set, count = each[1], each[2]
    local before = deleted[set] or 0
    if not count then
      call('UNLINK', set)
    elseif count > before then
      call('ZREMRANGEBYRANK', set, 0, count - before - 1)
      deleted[set] = count
    end
  end
end

-- Calls `action`, and keeps all of its changes or none.
local function atomically(action)
  -- Taking changes back must not fail in its turn.
  for _, command in ipairs({ 'ZADD', 'ZREM', 'HSET', 'HDEL', 'ZREMRANGEBYLEX', 'ZREMRANGEBYRANK', 'UNLINK' }) do
    if not redis.acl_check_cmd(command, RUNS, RUNS, RUNS) then
      error('ERR this Redis user may not run ' .. command .. ' on ' .. PREFIX .. '*', 0)
    end
  end
  local roll_back = savepoint()
  local succeeded, failure = pcall(action)
  if not succeeded then
    roll_back()
    error(failure, 0)
  end
  delete_doomed()
end

-- Where a run is indexed by the fields that change: its level if it is ready, its field of `counts`,
-- and the sorted sets that hold it, with its score in each.
local function places(row)
  local live = not ENDED[row.status]
  local sets, level = { [key('status', row.status)] = '0' }, nil
  local fair_key = row.epoch == 0 and row.fair_key or ''
  if row.key and live then
    sets[key('live', row.key)] = '0'
  end
  if row.owner then
    sets[key('owned', row.owner)] = '0'
  elseif live and row.status ~= 'held' and not row.blocked and row.wake_at then
    level = level_name(row)
    sets[ready_set(level)], sets[ready_set(level, row.group)] = row.wake_at, row.wake_at
    sets[fair_set(level, fair_key)] = row.wake_at
  end
  return { sets = sets, level = level, fair_key = fair_key, counted = row.status .. ' ' .. row.lane }
end

local NOWHERE = { sets = {} }

local function recount(field, change)
  if field then
    local count = (call('HGET', key('counts'), field) or 0) + change
    set_field(key('counts'), field, count ~= 0 and string.format('%d', count) or nil)
  end
end

local function move(row, before, after)
  local member = pad(row.n) .. row.id
  for set in pairs(before.sets) do
    if not after.sets[set] then
      set_score(set, member, nil)
    end
  end
  for set, score in pairs(after.sets) do
    if before.sets[set] ~= score then
      set_score(set, member, score)
      work = work or after.level ~= nil and set == ready_set(after.level)
    end
  end
  if before.level ~= after.level then
    if before.level and call('EXISTS', ready_set(before.level)) == 0 then
      set_score(LEVELS, before.level, nil)
    end
    if after.level and not call('ZSCORE', LEVELS, after.level) then
      set_score(LEVELS, after.level, '0')
    end
  end
  if before.level and call('EXISTS', fair_set(before.level, before.fair_key)) == 0 then
    set_score(fair_set(before.level), before.fair_key, nil)
  end
  if after.level then
    set_score(fair_set(after.level), after.fair_key, '0')
  end
  if before.counted ~= after.counted then
    recount(before.counted, -1)
    recount(after.counted, 1)
  end
end

-- Stores a changed row, given the places that it had.
local function save(row, before)
  move(row, before, places(row))
  set_field(RUNS, row.id, cjson.encode(row))
end

-- Each of these adds a run to some indexes with a `score` of '0', or removes it with nil.
local function index_terms(row, score)
  for _, term in ipairs(row.terms or {}) do
    set_score(key('term', term), pad(row.n) .. row.id, score)
  end
end

local function index_fixed_fields(row, score)
  local member, block = pad(row.n) .. row.id, block_of(row.n)
  for _, field in ipairs({ 'workflow', 'group', 'parent', 'key' }) do
    if row[field] then
      set_score(key(field, row[field]), member, score)
    end
  end
  set_score(times_set(block), member, score and row.created)
  set_score(IDS, block_name(block) .. row.id .. string.format(' %.0f', row.n), score)
end

local function sooner(a, b)
  return (not a or b and tonumber(b) < tonumber(a)) and b or a
end

-- After a run with this key ends or comes back to life, only the oldest live one is unblocked.
local function reorder(name)
  for place, member in ipairs(call('ZRANGE', key('live', name), 0, 1)) do
    local row = fetch_member(member)
    local before = places(row)
    row.blocked = place > 1
    save(row, before)
  end
end

local function forget(worker, crashed)
  set_score(key('workers'), worker, nil)
  for _, member in ipairs(call('ZRANGE', key('owned', worker), 0, -1)) do
    local row = fetch_member(member)
    local before = places(row)
    row.owner, row.epoch, row.wake_at = nil, row.epoch + 1, '0.0'
    if row.status == 'running' then
      row.status, row.crashes = 'pending', row.crashes + (crashed and 1 or 0)
    end
    save(row, before)
    freed = true
  end
end

local function renew(worker, seconds)
  set_score(key('workers'), worker, clock() + seconds)
end

-- Each takes the operation and the row of the run that it names, and returns its refusal, if any.
local operations = {}
local TAKES_MISSING_RUN = { Fence = true, ExpectMail = true, Create = true, Post = true }

function operations.Fence(op, row)
  return not (row and row.epoch == op.epoch and row.owner == op.owner) and 'fenced'
end

function operations.ExpectMail(op, row)
  return not (row and row.mail == op.mail) and 'changed'
end

function operations.ExpectHead(op)
  local member = call('ZRANGE', key('key', op.key), -1, -1)[1]
  return (member and member:sub(WIDTH + 1)) ~= op.head and 'changed'
end

function operations.Create(op, existing)
  if existing then
    return 'exists'
  end
  local row = op.row
  row.n = call('INCR', key('counter'))
  row.blocked = row.key and call('EXISTS', key('live', row.key)) == 1
  index_fixed_fields(row, '0')
  index_terms(row, '0')
  save(row, NOWHERE)
end

function operations.Move(op, row)
  local before = places(row)
  row.lane = op.lane
  save(row, before)
end

function operations.SetAttributes(op, row)
  index_terms(row, nil)
  row.attributes, row.terms = op.attributes, op.terms
  index_terms(row, '0')
  save(row, places(row))
end

function operations.Append(op)
  add_items(key('entries', op.run), op.seq, op.entries)
end

function operations.Trim(op)
  local journal = key('entries', op.run)
  doomed[#doomed + 1] = { journal, rank_of(journal, op.seq) }
end

function operations.Publish(op)
  add_items(key('emits', op.run), op.cursor, { op.text })
end

function operations.Post(op, row)
  local inbox, dedupes = key('messages', op.run), key('dedupes', op.run)
  local refusal = not row and 'missing'
    or op.dedupe and call('HEXISTS', dedupes, op.dedupe) == 1 and 'duplicate'
    or ENDED[row.status] and op.mode ~= 'keep' and 'ended'
    or op.most and call('ZCARD', inbox) >= op.most and 'full'
  if refusal then
    return op.mode ~= 'lenient' and refusal
  end
  local before = places(row)
  row.mail = row.mail + 1
  add_items(inbox, row.mail, { op.text })
  if op.dedupe then
    set_field(dedupes, op.dedupe, '')
  end
  if not ENDED[row.status] and not row.owner then
    row.wake_at = sooner(row.wake_at, op.at)
  end
  save(row, before)
end

function operations.Remember(op)
  for _, id in ipairs(op.ids) do
    set_field(key('dedupes', op.run), id, '')
  end
end

function operations.Consume(op)
  local inbox = key('messages', op.run)
  for _, number in ipairs(op.numbers) do
    local item = call('ZRANGE', inbox, '[' .. pad(number), '(' .. pad(number + 1), 'BYLEX')[1]
    if item then
      set_score(inbox, item, nil)
    end
  end
end

function operations.Update(op, row)
  local before = places(row)
  local reordered = row.key and ENDED[row.status] ~= ENDED[op.status]
  row.status, row.updated, row.detail = op.status, op.at, op.detail
  row.seen, row.crashes = op.seen, op.crashes
  if op.release then
    row.owner, row.epoch = nil, row.epoch + 1
    row.wake_at = sooner(op.wake_at, row.mail > row.seen and op.at or nil)
  end
  row.blocked = row.blocked or reordered
  save(row, before)
  if reordered then
    reorder(row.key)
  end
end

function operations.Take(op, row)
  local before = places(row)
  row.owner, row.epoch = op.owner, row.epoch + 1
  save(row, before)
end

function operations.Put(op)
  local old = cjson.decode(call('HGET', key('documents'), op.name) or '{"version":0}')
  if op.version and op.version ~= old.version then
    return 'changed'
  end
  if old.run then
    set_field(key('attached', old.run), op.name, nil)
  end
  if op.text and op.under then
    set_field(key('attached', op.under), op.name, '')
  end
  local version = old.text and old.version + 1 or op.first
  local new = op.text and cjson.encode({ text = op.text, version = version, run = op.under })
  set_field(key('documents'), op.name, new)
  set_score(key('names'), op.name, new and '0')
end

function operations.Retire(op)
  forget(op.worker, false)
end

-- Stops at a refusal, and returns it.
local function apply_operations(ops)
  for _, op in ipairs(ops) do
    local row = op.run and fetch(op.run)
    if op.run and not row and not TAKES_MISSING_RUN[op.op] then
      return 'missing'
    end
    local refusal = operations[op.op](op, row)
    if refusal then
      return refusal
    end
  end
end

local function apply_staged(batch)
  local staged = key('staged', batch.staged)
  for part = 1, batch.parts do
    local text = call('HGET', staged, part)
    if not text then
      error('ERR a part of a large write was lost before the commit, so nothing was written', 0)
    end
    -- At once and for good, so that the server need not hold the batch twice over.
    call('HDEL', staged, part)
    local refusal = apply_operations(cjson.decode(text).ops)
    if refusal then
      call('UNLINK', staged)
      return refusal
    end
  end
end

local function apply(batch)
  local roll_back = savepoint()
  local refusal = batch.staged and apply_staged(batch) or apply_operations(batch.ops or {})
  if refusal then
    roll_back()
  end
  return refusal
end

function procedures.stage(a)
  call('HSET', key('staged', a.staged), a.part, ARGV[3])
  call('EXPIRE', key('staged', a.staged), STAGED_SECONDS)
  return {}
end

function procedures.unstage(a)
  call('DEL', key('staged', a.staged))
  return {}
end

-- Applies a call once, answers a repeat from its receipt, and tells the listeners.
local function once(a, procedure)
  local receipt = cjson.decode(call('GET', key('receipt', a.writer)) or '{"number":0}')
  if receipt.number < a.number then
    atomically(function()
      receipt = { number = a.number, result = procedure(a) }
      call('SET', key('receipt', a.writer), cjson.encode(receipt), 'EX', a.keep)
    end)
    local notices = a.notices or {}
    if freed or (receipt.result.count or 0) > 0 then
      notices = { 'null' }
    elseif work then
      notices[#notices + 1] = a.work or '[""]'
    end
    for _, notice in ipairs(notices) do
      -- A user who may not publish still writes, and the others poll.
      redis.pcall('PUBLISH', CHANNEL, a.origin .. ' ' .. notice)
    end
  end
  return receipt.result
end

function procedures.write(a)
  return once(a, function()
    local refusals, leases = {}, {}
    for i, batch in ipairs(a.batches) do
      local refusal = apply(batch)
      if refusal then
        refusals[tostring(i)] = refusal
      elseif batch.leases then
        for worker, seconds in pairs(batch.leases) do
          leases[worker] = seconds or nil
        end
      end
    end
    for worker, seconds in pairs(leases) do
      renew(worker, seconds)
    end
    return { batches = #a.batches, refusals = refusals, work = work, freed = freed }
  end)
end

function procedures.reap(a)
  return once(a, function()
    for worker, expires in pairs(procedures.overdue(a)) do
      if a.dead[worker] == expires then
        forget(worker, true)
      end
    end
    renew(a.worker, a.seconds)
    return { freed = freed }
  end)
end

-- Up to `most` due runs from each of some levels, in the order in which to take them.
local function due_runs(a, peers, most)
  local due = {}
  for _, level in ipairs(peers) do
    local name = level_name(level)
    local set = level.fair_key and fair_set(name, level.fair_key) or ready_set(name, a.group)
    local flat = call('ZRANGE', set, '-inf', a.now, 'BYSCORE', 'LIMIT', 0, level.most or most, 'WITHSCORES')
    for i = 1, #flat, 2 do
      due[#due + 1] = { member = flat[i], n = number_of(flat[i]), at = tonumber(flat[i + 1]) }
    end
  end
  table.sort(due, function(x, y) return x.at < y.at or x.at == y.at and x.n < y.n end)
  return due
end

local function take(a)
  local taken = {}
  -- The levels that have due runs, in a list for each priority, from the highest.
  for _, peers in ipairs(a.levels) do
    local due = #taken < a.limit and due_runs(a, peers, a.limit - #taken) or {}
    for i = 1, math.min(#due, a.limit - #taken) do
      local row = fetch_member(due[i].member)
      local before = places(row)
      row.owner, row.epoch = a.worker, row.epoch + 1
      save(row, before)
      taken[#taken + 1] = { row.id, row.epoch }
    end
  end
  if #taken > 0 then
    renew(a.worker, a.seconds)
  end
  return taken
end

function procedures.take(a)
  local rows, next_wake = {}, nil
  for _, pair in ipairs(once(a, take)) do
    -- A repeated claim leaves out the runs that the worker has lost since.
    local row = fetch(pair[1])
    if row and row.epoch == pair[2] and row.owner == a.worker then
      rows[#rows + 1] = row
    end
  end
  for _, level in ipairs(levels(a.group)) do
    next_wake = sooner(next_wake, a.lanes[level.lane] and level.due_at)
  end
  return { rows = rows, next_wake = next_wake }
end

local function purge_group(group, before)
  local rows = {}
  -- Newest first, since that is the likeliest to keep the group.
  for i, member in ipairs(call('ZRANGE', key('group', group), 0, -1, 'REV')) do
    rows[i] = fetch_member(member)
    if not ENDED[rows[i].status] or tonumber(rows[i].updated) >= before then
      return 0
    end
  end
  for _, row in ipairs(rows) do
    for _, name in ipairs(call('HKEYS', key('attached', row.id))) do
      operations.Put({ name = name })
    end
    for _, kind in ipairs({ 'entries', 'emits', 'messages', 'dedupes' }) do
      doomed[#doomed + 1] = { key(kind, row.id) }
    end
    move(row, places(row), NOWHERE)
    index_fixed_fields(row, nil)
    index_terms(row, nil)
    set_field(RUNS, row.id, nil)
  end
  return #rows
end

-- One step of a purge: the given group, or the groups of the next few ended runs.
function procedures.purge(a)
  return once(a, function()
    local before, result, groups = tonumber(a.before), { count = 0 }, {}
    if a.group then
      groups[a.group] = true
    else
      local rows, rest = matching(a, a.cursor)
      for _, row in ipairs(rows) do
        groups[row.group] = groups[row.group] or tonumber(row.updated) < before or nil
        result.cursor = row.n
      end
      result.cursor = rest or result.cursor
    end
    for group in pairs(groups) do
      result.count = result.count + purge_group(group, before)
    end
    return result
  end)
end

-- One step of the upgrade from version 1. The first shuts out tercet 0.1, whose scripts all check
-- the version. Every process finishes the upgrade before it uses the store.
function procedures.upgrade(a)
  if found ~= VERSION then
    for _, worker in ipairs(call('ZRANGE', key('workers'), clock(), 'inf', 'BYSCORE')) do
      if call('EXISTS', key('owned', worker)) == 1 then
        return { old_workers = true }
      end
    end
    call('MSET', key('version'), VERSION, key('upgrade'), '0')
  end
  local cursor = call('GET', key('upgrade'))
  if not cursor then
    return { done = true }
  end
  local scan = call('HSCAN', RUNS, cursor, 'COUNT', a.limit)
  atomically(function()
    for i = 2, #scan[2], 2 do
      local row = cjson.decode(scan[2][i])
      -- A scan may give a run twice.
      if not row.priority then
        row.priority = 0
        set_score(key('due', row.lane), pad(row.n) .. row.id, nil)
        set_score(key('due', row.lane .. '/' .. row.group), pad(row.n) .. row.id, nil)
        index_fixed_fields(row, '0')
        save(row, NOWHERE)
      end
    end
  end)
  if scan[1] == '0' then
    call('UNLINK', key('upgrade'), key('lanes'))
  else
    call('SET', key('upgrade'), scan[1])
  end
  return {}
end

