-- The actions of workers: claims, updates and heartbeats.

-- An input can crash a whole worker, but a restart or a host failure is the more probable cause.
local PROCESS_CRASH_PENALTY, WORKER_CRASH_PENALTY = 3, 1
local INTERRUPTION_RANK_OFFSET = 1e9
-- A root's children are this far apart in `position`, so that their own children fit in between.
local POSITION_STEP = 1e6

local function vacate_slot() call('HDEL', 'slots:' .. args.worker_id, args.process_id) end

-- Frees a slot. If it still held a lease, adds `penalty` to the job and returns the job's id.
local function release_slot(worker_id, process_id, penalty)
  local entry = call('HGET', 'slots:' .. worker_id, process_id)
  if not entry then return end
  local id, token = parse_slot(entry)
  call('HDEL', 'slots:' .. worker_id, process_id)
  if not holds_lease(id, token) then
    mark_for_cleanup(id)
    return
  end
  increment_metric('interruptions')
  local total_penalty = call('HINCRBY', 'job:' .. id, 'blame', penalty)
  if total_penalty >= args.max_attempts * PROCESS_CRASH_PENALTY then
    finish_job(id, 'failed', args.crash_error)
    return id
  end
  local root = get_root(id)
  set_fields(root, 'rank', get_field(root, 'rank') - INTERRUPTION_RANK_OFFSET)
  if get_field(id, 'child_count') then
    revoke_lease(id)
    add_to_queue(id)
  else
    enqueue_job(id)
  end
  return id
end

-- Frees all slots of a worker, and appends the ids of their jobs to `interrupted_ids`.
local function unregister_worker(worker_id, penalty, interrupted_ids)
  for _, process_id in ipairs(call('HKEYS', 'slots:' .. worker_id)) do
    interrupted_ids[#interrupted_ids + 1] = release_slot(worker_id, process_id, penalty)
  end
  call('ZREM', 'workers', worker_id)
  call('ZREM', 'warm', worker_id)
  return interrupted_ids
end

local function record_queue_wait(id)
  local wait_seconds = now - get_field(id, 'created_at')
  increment_metric('wait_sum', wait_seconds)
  increment_metric('wait +Inf')
  for _, bound in ipairs(args.wait_buckets) do
    if wait_seconds <= tonumber(bound) then increment_metric('wait ' .. bound) end
  end
end

function actions.claim_job()
  release_slot(args.worker_id, args.process_id, 0)
  local id, owner, root, cost_limit
  repeat  -- A queue entry whose record is missing must not block the queue.
    id, owner, root, cost_limit = select_next_job(args.worker_id, args.capacity)
    if not id then return end
    remove_from_queue(id, owner, root)
  until get_field(id, 'order') and not has_ended(id)
  end_turn(owner)
  set_fields(id, 'token', args.token, 'heard_at', now)
  call('HDEL', 'job:' .. id, 'staged_frames')
  count_child_lease(id, 1)
  call('HSET', 'slots:' .. args.worker_id, args.process_id, id .. ' ' .. args.token)
  call('ZADD', 'workers', now + args.lease_seconds, args.worker_id)
  return {id, call('HGETALL', 'job:' .. id), cost_limit and tostring(cost_limit) or 'inf'}
end

function actions.requeue_job()
  if not holds_lease(args.id, args.token) then return end
  set_fields(args.id, 'cost', args.cost)
  vacate_slot()
  enqueue_job(args.id, args.cost)
end

function actions.start_job()
  local id = args.id
  if not holds_lease(id, args.token) then return end
  if get_field(id, 'status') == 'queued' then
    set_status(id, 'running')
    set_fields(id, 'started_at', now, 'cost', args.cost)
    local attempt = call('HINCRBY', 'job:' .. id, 'attempt', 1)
    local ancestor = get_field(id, 'parent')
    if attempt == 1 and not ancestor then record_queue_wait(id) end
    while ancestor and tonumber(get_field(ancestor, 'attempt')) < attempt do
      set_fields(ancestor, 'attempt', attempt)
      ancestor = get_field(ancestor, 'parent')
    end
    publish_change(id)
  end
  return call('HLEN', 'slots:' .. args.worker_id) - 1 + count_claimable_jobs()
end

-- Stores the update's chunk. Returns false if the lease is stale, or if Redis has lost a write.
local function store_rows(id)
  if not holds_lease(id, args.token) then return false end
  local staged_row_count, row_count = get_fields(id, 'staged_frames', 'frames')
  if tonumber(staged_row_count or row_count) < args.previous_row_count then return false end
  if #payloads[1] > 0 then call('HSET', 'rows:' .. id, args.chunk_index, payloads[1]) end
  if args.output_token then set_fields(id, 'outputs', args.output_token) end
  set_fields(id, 'heard_at', now)
  return true
end

-- Idempotent, because each chunk is written whole under its index. `status` ends the job.
function actions.update_job()
  local id, outcome = args.id, payloads[2]
  if not store_rows(id) then return 0 end
  if get_field(id, 'child_count') and args.status ~= 'succeeded' then
    -- A parent's rows are published only together with its state.
    set_fields(id, 'staged_frames', args.row_count)
  else
    set_fields(id, 'frames', args.row_count, 'progress', args.progress)
    propagate_progress(id, args.progress)
  end
  if args.status then
    if args.status == 'succeeded' then call('SET', 'result:' .. id, outcome) end
    if args.summary then set_fields(id, 'summary', args.summary) end
    vacate_slot()
    finish_job(id, args.status, outcome)
  else
    publish_change(id)
  end
  return 1
end

local function suspend_parent(id, state)
  call('SET', 'state:' .. id, state)
  set_fields(id, 'blame', 0)
  vacate_slot()
  revoke_lease(id)
  resume_parent(id)
  publish_change(id)
  return 1
end

function actions.create_children()
  local id = args.id
  if not holds_lease(id, args.token) then return 0 end
  local owner, position = get_fields(id, 'owner', 'position')
  local root, step = get_root(id), position and 1 or POSITION_STEP
  set_fields(id, 'child_count', #args.children, 'ended_count', 0, 'progress', 0)
  if args.merges_in_order then set_fields(id, 'merged_count', 0) end
  for index, child in ipairs(args.children) do
    set_fields(child.id, 'order', child.request, 'owner', owner, 'kind', child.kind,
      'status', 'queued', 'progress', 0, 'frames', 0, 'attempt', 0, 'created_at', now,
      'parent', id, 'root', root, 'position', (position or 0) + index * step,
      'sources', child.sources, 'weight', child.weight)
    if not args.are_independent then set_fields(child.id, 'internal', 1) end
    call('RPUSH', 'children:' .. id, child.id)
    add_to_queue(child.id)
  end
  return suspend_parent(id, payloads[1])
end

function actions.commit_merge()
  local id = args.id
  if not store_rows(id) then return 0 end
  for index = tonumber(get_field(id, 'merged_count')), args.merged_count - 1 do
    local child = call('LINDEX', 'children:' .. id, index)
    if get_field(child, 'internal') then
      call('UNLINK', 'rows:' .. child)
      set_fields(child, 'frames', 0)
    end
  end
  set_fields(id, 'frames', args.row_count, 'merged_count', args.merged_count)
  return suspend_parent(id, payloads[2])
end

function actions.release_slot()
  release_slot(args.worker_id, args.process_id, args.crashed and PROCESS_CRASH_PENALTY or 0)
end

function actions.unregister_worker()
  return unregister_worker(args.worker_id, args.crashed and WORKER_CRASH_PENALTY or 0, {})
end

function actions.record_heartbeat()
  local worker_id, interrupted_ids, stale_attempts = args.worker_id, {}, {}
  extend_leases_after_outage()
  call('ZADD', 'workers', now + args.lease_seconds, worker_id)
  if args.is_ready then call('ZADD', 'warm', now + args.lease_seconds / 2, worker_id) end
  for _, process_id in ipairs(args.dead_process_ids) do
    local id = release_slot(worker_id, process_id, PROCESS_CRASH_PENALTY)
    interrupted_ids[#interrupted_ids + 1] = id
  end
  for _, expired_worker_id in ipairs(list_expired('workers')) do
    unregister_worker(expired_worker_id, WORKER_CRASH_PENALTY, interrupted_ids)
  end
  for _, process_id in ipairs(call('HKEYS', 'slots:' .. worker_id)) do
    local id, token = parse_slot(call('HGET', 'slots:' .. worker_id, process_id))
    if not holds_lease(id, token) or now - get_field(id, 'heard_at') > args.stall_seconds then
      table.insert(stale_attempts, {process_id, token})
    end
  end
  return {interrupted_ids, stale_attempts, select_next_job(worker_id, args.capacity) and 1 or 0}
end

function actions.count_ready_workers() return call('ZCOUNT', 'warm', now, '+inf') end

function actions.count_running_jobs()
  local job_count = 0
  for _, worker_id in ipairs(call('ZRANGE', 'workers', 0, -1)) do
    job_count = job_count + call('HLEN', 'slots:' .. worker_id)
  end
  return job_count
end
