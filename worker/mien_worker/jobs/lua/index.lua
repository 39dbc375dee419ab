-- The indexes of the job list. A root is indexed if it has the field `terms`.

-- Adds a job to the index of its status, or removes it. Returns its sequence number.
local function update_status_index(id, is_present)
  local owner, kind, status, terms = get_fields(id, 'owner', 'kind', 'status', 'terms')
  local sequence_number = terms and owner and call('ZSCORE', 'owner:' .. owner, id)
  if not sequence_number then return end
  local key = 'index:' .. tostring(status) .. ':' .. tostring(kind) .. ':' .. owner
  if is_present then call('ZADD', key, sequence_number, id) else call('ZREM', key, id) end
  return sequence_number
end

local function update_indexes(id, is_present)
  local sequence_number = update_status_index(id, is_present)
  if not sequence_number then return end
  local owner, terms = get_fields(id, 'owner', 'terms')
  for term in string.gmatch(terms, '[^ ]+') do
    local key, member = 'terms:' .. owner, term .. ' ' .. sequence_number
    if is_present then call('ZADD', key, 0, member) else call('ZREM', key, member) end
  end
end

local function index_job(id, terms)
  set_fields(id, 'terms', terms)
  call('SADD', 'kinds', get_field(id, 'kind'))
  update_indexes(id, true)
end

local function set_status(id, status)
  update_status_index(id, false)
  set_fields(id, 'status', status)
  update_status_index(id, true)
end

-- Indexes jobs that release 0.1 stored.
function actions.index_jobs()
  for _, job in ipairs(args.jobs) do
    local kind, status = get_fields(job.id, 'kind', 'status')
    if kind and status then
      index_job(job.id, job.terms)
      if job.summary then set_fields(job.id, 'summary', job.summary) end
    end
  end
  call('HSET', 'indexed', args.owner, args.sequence_number)
end
