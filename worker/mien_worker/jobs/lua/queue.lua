-- Which job runs next. Owners take turns. An owner's families each get one process in order of
-- arrival, and share the processes that remain.

local RESERVE_COST_FRACTION, RESERVE_MIN_SECONDS, RESERVE_MAX_SECONDS = 0.2, 0.5, 60
local MAX_FAMILIES_COMPARED = 64

local function add_to_queue(id, cost)
  local owner, position, child_count = get_fields(id, 'owner', 'position', 'child_count')
  local root = get_root(id)
  call('SADD', 'claimable', id)
  call('ZADD', 'ready:' .. root, position or 0, id)
  call('ZADD', 'queue:' .. owner, get_field(root, 'rank'), root)
  call('ZADD', 'turns', 'NX', call('HGET', 'served', owner) or 0, owner)
  if root == id and not child_count then call('ZADD', 'by_cost:' .. owner, cost or 0, id) end
end

local function remove_from_queue(id, owner, root)
  call('SREM', 'claimable', id)
  call('ZREM', 'by_cost:' .. owner, id)
  call('ZREM', 'ready:' .. root, id)
  if call('EXISTS', 'ready:' .. root) == 0 then call('ZREM', 'queue:' .. owner, root) end
  if call('EXISTS', 'queue:' .. owner) == 0 then call('ZREM', 'turns', owner) end
end

local function is_queue_full(owner)
  local job_count = 0
  for _, kind in ipairs(call('SMEMBERS', 'kinds')) do
    job_count = job_count + call('ZCARD', 'index:queued:' .. kind .. ':' .. owner)
  end
  return job_count >= args.max_queued
end

local function count_claimable_jobs() return call('SCARD', 'claimable') + call('ZCARD', 'queue') end

local function migrate_legacy_queue()
  for _, id in ipairs(call('ZRANGE', 'queue', 0, 999)) do
    local owner, rank, status = get_fields(id, 'owner', 'rank', 'status')
    if owner and rank and status == 'queued' then
      add_to_queue(id, call('ZSCORE', 'by_cost', id))
    end
    call('ZREM', 'queue', id)
    call('ZREM', 'by_cost', id)
  end
end

-- Returns the next job of the owner whose turn it is, that owner and the job's root.
local function select_fair_job()
  local owner = call('ZRANGE', 'turns', 0, 0)[1]
  if not owner then return end
  local best_root, fewest_leases = nil, math.huge
  for _, root in ipairs(call('ZRANGE', 'queue:' .. owner, 0, MAX_FAMILIES_COMPARED - 1)) do
    local lease_count = tonumber(get_field(root, 'child_leases') or 0)
    if lease_count < fewest_leases then best_root, fewest_leases = root, lease_count end
    if lease_count == 0 then break end
  end
  return call('ZRANGE', 'ready:' .. best_root, 0, 0)[1], owner, best_root
end

-- Returns the next job that a worker may claim, its owner, its root and, for the worker's reserve
-- process, the cost limit. That process claims only jobs much shorter than every running family.
local function select_next_job(worker_id, capacity)
  migrate_legacy_queue()
  local entries = call('HVALS', 'slots:' .. worker_id)
  if #entries < capacity then return select_fair_job() end
  if #entries > capacity then return end
  local cost_limit = RESERVE_MAX_SECONDS
  for _, entry in ipairs(entries) do
    local started_at, cost = get_fields(get_root((parse_slot(entry))), 'started_at', 'cost')
    local duration = math.max(tonumber(cost or 0), now - (started_at or now))
    cost_limit = math.min(cost_limit, duration * RESERVE_COST_FRACTION)
  end
  if cost_limit < RESERVE_MIN_SECONDS then return end
  for _, owner in ipairs(call('ZRANGE', 'turns', 0, -1)) do
    local id = call('ZRANGEBYSCORE', 'by_cost:' .. owner, 0, cost_limit, 'LIMIT', 0, 1)[1]
    if id then return id, owner, id, cost_limit end
  end
end

local function end_turn(owner)
  call('HSET', 'served', owner, now)
  call('ZADD', 'turns', 'XX', now, owner)
end

actions.count_claimable_jobs = count_claimable_jobs
