#!/bin/sh
# Stands in for the tool that it is named after, and has the host run that on a copy of this directory.
# builds.rs is the other end.
set -eu
exec 4>/run/build.lock
flock 4
exec 3<>"$(echo /dev/vport*p1)"

send() {
    stat -c %s "$1"
    cat "$1"
}
receive() {
    read -r size
    head -c "$size"
}

printf '%s\0' "$PWD" "${0##*/}" "$@" >/run/words
tar -cf /run/files .
{ send /run/words && send /run/files; } >&3

read -r status <&3
receive <&3
receive <&3 >&2
receive <&3 >/run/files
# The two clocks differ, so what was written gets the guest's time.
if [ -s /run/files ]; then tar -xmf /run/files; fi
exit "$status"
