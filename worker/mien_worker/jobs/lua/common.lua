-- Every state transition of a job. Each action is atomic and uses Redis's clock. `script.py`
-- concatenates the files of this directory into one script.
--
-- ARGV is the action name, a JSON object of arguments, and any binary payloads.
-- Key and field names are stored data. Every key has the prefix `mien:`.
-- A root is a job without a parent. Its family is the root and its descendants.
--
-- job:ID         hash    the request (`order`) and the state; `token` is the attempt that may
--                        write, `blame` the crash penalty, `heard_at` the time of the last update
-- rows:ID        hash    chunk index -> compressed rows
-- result:ID      string  the compressed result
-- children:ID    list    a parent's children, in plan order
-- state:ID       string  the compressed state that a parent's hooks pass on
-- files:ID       hash    input name -> file name, for inputs added to a held job
-- edits:ID       string  the user's names and merges of tracks
-- once:KEY       string  the job id of an idempotency key
-- owner:OWNER    zset    an owner's roots, by sequence number (from the counter `arrivals`)
-- index:STATUS:KIND:OWNER  zset  the same, for one status and kind; `kinds` is the set of kinds
-- terms:OWNER    zset    "TERM SEQUENCE_NUMBER" for each search term of each root
-- indexed        hash    owner -> the sequence number up to which its roots are in both indexes
-- claimable      set     the jobs that wait for a worker
-- ready:ROOT     zset    a family's claimable jobs, by `position`
-- queue:OWNER    zset    roots with such jobs, by sequence number, interrupted jobs first
-- by_cost:OWNER  zset    unstarted roots, by estimated seconds (0 until a reserve process has one)
-- turns          zset    owners with a queue, by the time of their last claim (from `served`)
-- held           zset    the deadline of each held job
-- queue, by_cost zset    the queue of release 0.1, which is moved to the keys above
-- workers        zset    the expiry time of each worker's lease, which covers all its jobs
-- slots:NAME     hash    a worker's process id -> "JOB TOKEN"
-- warm           zset    the time until which each worker counts as ready
-- uploading      zset    the expiry time of each upload lease
-- untidy         zset    jobs that may have obsolete files, by the time when cleanup is due
-- expiring       zset    the expiry time of each ended root
-- webhooks       zset    the time of each job's next webhook delivery
-- metrics        hash    "COUNTER LABEL..." -> value
-- erased         string  set if a job was deleted since the append-only file was rewritten
-- last_seen      string  the time of the last heartbeat or expiry pass

local clock = redis.call('TIME')
local now = tonumber(clock[1] .. '.' .. string.format('%06d', clock[2]))
local args = cjson.decode(ARGV[2])
local payloads = {unpack(ARGV, 3)}

-- The Python method of the same name documents each action.
local actions = {}

local function call(command, key, ...) return redis.call(command, 'mien:' .. key, ...) end
local function get_field(id, field) return call('HGET', 'job:' .. id, field) end
local function get_fields(id, ...) return unpack(call('HMGET', 'job:' .. id, ...)) end
local function set_fields(id, ...) call('HSET', 'job:' .. id, ...) end
local function get_root(id) return get_field(id, 'root') or id end
local function list_children(id) return call('LRANGE', 'children:' .. id, 0, -1) end
local function increment_metric(name, amount) call('HINCRBYFLOAT', 'metrics', name, amount or 1) end
local function publish_change(id) call('PUBLISH', 'changes', id) end
local function list_expired(key) return call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', 0, 200) end
local function holds_lease(id, token) return get_field(id, 'token') == token end
local function parse_slot(entry) return string.match(entry, '(%S+) (%S+)') end
local function mark_for_cleanup(id) call('ZADD', 'untidy', now, id) end

local function has_ended(id)
  local status = get_field(id, 'status')
  return status ~= 'queued' and status ~= 'running'
end
