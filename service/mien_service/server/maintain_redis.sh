#!/bin/sh
# Maintenance of Redis's data directory, for `mien serve` and for Compose's Redis container,
# which has no Python.
#
#   maintain_redis.sh prepare DIRECTORY    before each start of Redis
#   maintain_redis.sh reserve DIRECTORY    periodically while it runs
set -u
directory=$2
RESERVE_KB=16384

log_event() { printf '{"level": "warning", "logger": "mien", "event": "%s"}\n' "$1" >&2; }
get_free_kb() { df -Pk "$directory" | awk 'NR == 2 { print $4 }'; }

# Redis must write to delete a job. A file of no other use is released when the disk is full.
update_reserve() {
    reserve=$directory/reserve
    free_kb=$(get_free_kb)
    if [ -f "$reserve" ] && [ "$free_kb" -lt 1024 ]; then
        rm "$reserve"
        log_event "the disk is full; released Redis's reserve, so that jobs can be deleted"
    elif [ ! -f "$reserve" ] && [ "$free_kb" -gt $((3 * RESERVE_KB)) ]; then
        # Zeros would occupy no space on a file system that compresses.
        dd if=/dev/urandom of="$reserve" bs=64k count=$((RESERVE_KB / 64)) 2>/dev/null
    fi
}

# Redis refuses a file that ends in zeros. It loads one that ends inside a transaction, but appends
# to it, which commits that half of the transaction at the next start.
repair_tail() {
    file=$1
    [ -s "$file" ] || return 0
    if ! command -v redis-check-aof >/dev/null; then
        log_event "redis-check-aof is not installed, so the append-only file was not checked"
        return 0
    fi
    report=$(redis-check-aof "$file" 2>&1) && return 0
    valid_bytes=$(printf '%s\n' "$report" | sed -n 's/.*AOF analyzed.* ok_up_to=\([0-9]*\).*/\1/p')
    [ -n "$valid_bytes" ] || return 0
    # A complete transaction after the damage was acknowledged, so it must not be cut off.
    if { tail -c +$((valid_bytes + 1)) "$file" | tr -d '\000\r' | tr -c 'A-Z\n' .; echo .; } |
        grep -qx EXEC; then
        log_event "the append-only file is damaged before its tail, and was left unchanged"
        return 0
    fi
    size=$(($(wc -c <"$file")))
    copy=damaged-$(date -u +%Y%m%dT%H%M%SZ)-$$.aof
    if [ "$(get_free_kb)" -gt $((size / 1024 + RESERVE_KB)) ]; then
        cp "$file" "$directory/$copy" || return 1
    else
        copy=$copy.tail
        tail -c +$((valid_bytes + 1)) "$file" >"$directory/$copy" || return 1
    fi
    dd if=/dev/null of="$file" bs=1 seek="$valid_bytes" 2>/dev/null || return 1
    log_event "repaired the append-only file: removed $((size - valid_bytes)) bytes of an \
incomplete write; kept a copy as $copy in Redis's directory"
}

update_reserve
if [ "$1" = prepare ]; then
    manifest=$directory/appendonlydir/appendonly.aof.manifest
    if [ -f "$manifest" ]; then
        name=$(awk '$6 == "i" { name = $2 } END { print name }' "$manifest")
        [ -z "$name" ] || repair_tail "$directory/appendonlydir/$name"
    else
        repair_tail "$directory/appendonly.aof"
    fi
fi
