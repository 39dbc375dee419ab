-- The actions of the API: submission, cancellation, deletion, webhooks and expiry.

-- Leases cannot be renewed while Redis is unreachable, so an outage extends all of them.
local function extend_leases_after_outage()
  local expires_at = now + args.lease_seconds
  if now - (call('GET', 'last_seen') or now) > args.lease_seconds / 2 then
    for _, key in ipairs({'workers', 'uploading'}) do
      for _, member in ipairs(call('ZRANGEBYSCORE', key, '-inf', expires_at)) do
        call('ZADD', key, expires_at, member)
      end
    end
  end
  call('SET', 'last_seen', now)
end

function actions.begin_upload()
  local is_repeat = args.idempotency_key and call('EXISTS', 'once:' .. args.idempotency_key) == 1
  if not is_repeat and is_queue_full(args.owner) then return 0 end
  return call('ZADD', 'uploading', now + args.lease_seconds, args.id)
end

function actions.renew_upload()
  call('ZADD', 'uploading', 'XX', now + args.lease_seconds, args.id)
  call('ZADD', 'held', 'XX', now + args.hold_seconds, args.id)
end

function actions.create_job()
  local id = args.id
  if get_field(id, 'status') then return {'created', id} end
  local existing_id = args.idempotency_key and call('GET', 'once:' .. args.idempotency_key)
  if existing_id then
    local is_same_request = get_field(existing_id, 'fingerprint') == args.fingerprint
    return {is_same_request and 'repeated' or 'mismatch', existing_id}
  end
  if is_queue_full(args.owner) then return {'full', id} end
  if call('ZREM', 'uploading', id) == 0 then return {'abandoned', id} end
  local sequence_number = call('INCR', 'arrivals')
  set_fields(id, 'order', payloads[1], 'owner', args.owner, 'kind', args.kind,
    'rank', sequence_number, 'attempt', 0, 'created_at', now, 'retention', args.retention_seconds,
    'status', 'queued', 'progress', 0, 'frames', 0)
  if args.has_webhook then set_fields(id, 'webhook', 'pending') end
  if args.idempotency_key then
    set_fields(id, 'once', args.idempotency_key, 'fingerprint', args.fingerprint)
    call('SET', 'once:' .. args.idempotency_key, id)
  end
  local latest = call('ZRANGE', 'owner:' .. args.owner, -1, -1, 'WITHSCORES')[2] or 0
  if tonumber(call('HGET', 'indexed', args.owner) or 0) >= tonumber(latest) then
    call('HSET', 'indexed', args.owner, sequence_number)
  end
  call('ZADD', 'owner:' .. args.owner, sequence_number, id)
  index_job(id, args.terms)
  if args.hold_seconds then
    set_fields(id, 'held', 1)
    call('ZADD', 'held', now + args.hold_seconds, id)
  else
    add_to_queue(id)
  end
  return {'created', id}
end

function actions.add_held_input()
  if not get_field(args.id, 'held') then
    mark_for_cleanup(args.id)
    return 0
  end
  call('HSET', 'files:' .. args.id, args.name, args.filename)
  call('ZADD', 'held', now + args.hold_seconds, args.id)
  return 1
end

function actions.release_held_job()
  if not get_field(args.id, 'held') then return 0 end
  clear_hold(args.id)
  enqueue_job(args.id)
  return 1
end

function actions.set_track_edits()
  if not get_field(args.id, 'status') then return 0 end
  call('SET', 'edits:' .. args.id, payloads[1])
  return 1
end

function actions.cancel_job()
  if not has_ended(args.id) then finish_job(args.id, 'cancelled') end
end

function actions.delete_job() erase_job(args.id) end

function actions.claim_due_webhooks()
  local ids = call('ZRANGEBYSCORE', 'webhooks', '-inf', now, 'LIMIT', 0, args.limit)
  for _, id in ipairs(ids) do call('ZADD', 'webhooks', now + args.claim_seconds, id) end
  return ids
end

function actions.record_webhook_attempt()
  local id = args.id
  if not get_field(id, 'status') then return call('ZREM', 'webhooks', id) end
  call('HINCRBY', 'job:' .. id, 'webhook_tries', 1)
  set_fields(id, 'webhook_error', args.error)
  if args.retry_delay then
    call('ZADD', 'webhooks', now + args.retry_delay, id)
  else
    set_fields(id, 'webhook', args.error == '' and 'delivered' or 'failed')
    call('ZREM', 'webhooks', id)
  end
end

function actions.expire_jobs_and_uploads()
  extend_leases_after_outage()
  for _, id in ipairs(list_expired('expiring')) do erase_job(id) end
  for _, id in ipairs(list_expired('held')) do finish_job(id, 'failed', args.hold_error) end
  for _, id in ipairs(list_expired('uploading')) do
    call('ZREM', 'uploading', id)
    mark_for_cleanup(id)
  end
end

function actions.list_pending_cleanups()
  return call('ZRANGEBYSCORE', 'untidy', '-inf', now, 'WITHSCORES', 'LIMIT', 0, args.limit)
end

function actions.complete_cleanup()
  if tonumber(call('ZSCORE', 'untidy', args.id) or 0) ~= args.marked_at then return end
  if args.retry_delay then
    call('ZADD', 'untidy', now + args.retry_delay, args.id)
  else
    call('ZREM', 'untidy', args.id)
  end
end
