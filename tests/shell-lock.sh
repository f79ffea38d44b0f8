#!/bin/bash
# Usage: ONELANE_LOCK_ROOT=DIR shell-lock.sh KEY COMMAND...
#
# The mkdir lock that CI scripts write by hand, with which onelane must get along:
# a random token in an owner file, a heartbeat every 15 seconds, and exit code 75
# if the lock is held. It never waits, and never removes another's lock.
set -u

lock="${ONELANE_LOCK_ROOT:?}/${1:?}.lock"
shift
token=$(uuidgen) || exit

mkdir -p "$ONELANE_LOCK_ROOT" || exit
mkdir "$lock" 2>/dev/null || {
    echo "$lock is held" >&2
    cat "$lock/owner" >&2
    exit 75
}
{
    echo "token=$token"
    echo "pid=$$"
    echo "started=$(date -u +%Y-%m-%dT%H:%M:%SZ)"
} >"$lock/owner"
touch "$lock/heartbeat"

(
    trap 'kill $!; exit' TERM
    while :; do
        sleep 15 &
        wait $!
        touch -c "$lock/heartbeat"
        [ -d "$lock" ] || exit
    done
) >/dev/null 2>&1 &
pulse=$!

unlock() {
    kill "$pulse" 2>/dev/null
    if grep -qxF "token=$token" "$lock/owner" 2>/dev/null; then rm -rf "$lock"; fi
}
trap unlock EXIT
trap 'exit 130' HUP INT TERM

"$@"
