-- Requeueing, ending and deleting a job, and the effects on its parent and its children.
--
-- A parent has the fields `child_count`, `ended_count`, `merged_count` (if it merges in order) and
-- `child_progress`. It stays `running` while it waits, without a lease. A child has `parent`,
-- `root`, `position`, `sources`, `weight` and `contribution` (its term in `child_progress`), and
-- `internal` unless it is independent.

local CHILDREN_PROGRESS_FRACTION = 0.99

local function count_child_lease(id, increment)
  local root = get_field(id, 'root')
  if root then call('HINCRBY', 'job:' .. root, 'child_leases', increment) end
end

local function revoke_lease(id)
  if call('HDEL', 'job:' .. id, 'token') == 1 then count_child_lease(id, -1) end
end

local function clear_hold(id)
  call('HDEL', 'job:' .. id, 'held')
  call('ZREM', 'held', id)
end

-- Removes a job from the queue, from its worker and from the held jobs.
local function withdraw_job(id)
  remove_from_queue(id, get_field(id, 'owner') or '', get_root(id))
  revoke_lease(id)
  clear_hold(id)
end

local function propagate_progress(id, fraction)
  local parent, weight, previous = get_fields(id, 'parent', 'weight', 'contribution')
  if not parent or has_ended(parent) then return end
  local contribution = fraction * weight
  set_fields(id, 'contribution', contribution)
  local total = (get_field(parent, 'child_progress') or 0) + contribution - (previous or 0)
  local progress = string.format('%.4f', math.max(0, total) * CHILDREN_PROGRESS_FRACTION)
  set_fields(parent, 'child_progress', total, 'progress', progress)
  publish_change(parent)
  propagate_progress(parent, tonumber(progress))
end

-- Queues a job to run from its beginning.
local function enqueue_job(id, cost)
  revoke_lease(id)
  call('HDEL', 'job:' .. id, 'started_at', 'outputs')
  call('DEL', 'rows:' .. id)
  set_status(id, 'queued')
  set_fields(id, 'progress', 0, 'frames', 0)
  propagate_progress(id, 0)
  add_to_queue(id, cost)
  publish_change(id)
end

-- Queues a waiting parent if it can merge its next child, or combine all of them.
local function resume_parent(id)
  local token, child_count, ended_count, merged_count =
    get_fields(id, 'token', 'child_count', 'ended_count', 'merged_count')
  if token then return end
  local next_child = merged_count and call('LINDEX', 'children:' .. id, merged_count)
  if ended_count == child_count or (next_child and has_ended(next_child)) then add_to_queue(id) end
end

local function delete_job(id)
  for _, child in ipairs(list_children(id)) do delete_job(child) end
  local owner, idempotency_key = get_fields(id, 'owner', 'once')
  withdraw_job(id)
  update_indexes(id, false)
  if owner then call('ZREM', 'owner:' .. owner, id) end
  if idempotency_key then call('DEL', 'once:' .. idempotency_key) end
  for _, key in ipairs({'expiring', 'webhooks'}) do call('ZREM', key, id) end
  for _, name in ipairs({'job', 'rows', 'result', 'children', 'state', 'files', 'edits'}) do
    call('UNLINK', name .. ':' .. id)
  end
  mark_for_cleanup(id)
  publish_change(id)
end

-- Deletes a root at its owner's request or on expiry, which must also erase it from the disk.
local function erase_job(id)
  delete_job(id)
  call('SET', 'erased', 1)
end

local function finish_job(id, status, error)
  withdraw_job(id)
  set_status(id, status)
  set_fields(id, 'finished_at', now)
  if status == 'failed' then set_fields(id, 'error', error) end
  local parent, is_internal = get_fields(id, 'parent', 'internal')
  local expires_at = not parent and now + get_field(id, 'retention')
  for _, child in ipairs(list_children(id)) do
    if get_field(child, 'internal') then
      delete_job(child)
      call('LREM', 'children:' .. id, 1, child)
    else
      if not has_ended(child) then finish_job(child, 'cancelled') end
      if expires_at then set_fields(child, 'expires_at', expires_at) end
    end
  end
  call('UNLINK', 'state:' .. id)
  mark_for_cleanup(id)
  publish_change(id)
  if not is_internal then increment_metric('frames', get_field(id, 'frames')) end
  if not parent then
    set_fields(id, 'expires_at', expires_at)
    call('ZADD', 'expiring', expires_at, id)
    if get_field(id, 'webhook') then call('ZADD', 'webhooks', now, id) end
    increment_metric('jobs ' .. get_field(id, 'kind') .. ' ' .. status)
    if status == 'failed' then increment_metric('failures ' .. cjson.decode(error).code) end
  elseif not has_ended(parent) then
    if is_internal and status ~= 'succeeded' then return finish_job(parent, status, error) end
    propagate_progress(id, 1)
    call('HINCRBY', 'job:' .. parent, 'ended_count', 1)
    resume_parent(parent)
  end
end
