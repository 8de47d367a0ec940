#!/bin/sh
# SPDX-License-Identifier: MIT
#
# usage: trace.sh CPUS [NUMBER FUNCTIONS ENTRY_FIELDS RETURN_FIELDS]...
# Probes the first of each FUNCTIONS that the kernel has, or prints "missing NUMBER". Empty fields
# mean no probe there. Then the agent prints the hits until standard input ends. agent.sh comes
# before this text.
set -euf
tracefs=/sys/kernel/tracing group=smiscope_calls mounted=''
cpus=$1
shift

remove() {
	for event in enter leave; do
		[ ! -d $tracefs/events/$group/$event ] || echo "-:$group/$event" >> $tracefs/kprobe_events
	done
}

leave() {
	remove
	[ -z "$mounted" ] || umount $tracefs
}

# add p|r EVENT FUNCTION FIELDS. The probes share two events, as perf needs a file for each on each CPU.
add() {
	[ -z "$4" ] || { printf '%s\n' "$1:$group/$2 $3 $4" >> $tracefs/kprobe_events; } 2> /dev/null
}

probe() {
	for function in $2; do
		! { add p enter "$function" "$3" && add r leave "$function" "$4"; } || return 0
	done
	echo "missing $1"
}

layout() {
	read -r id < "$tracefs/events/$group/$1/id"
	sed -n "s/.* probe;.*offset:\([0-9]*\);.*/$id,\1/p" "$tracefs/events/$group/$1/format"
}

unpack_agent
trap leave EXIT
trap 'exit 1' HUP INT PIPE TERM
[ -d $tracefs/events ] || ! mount -t tracefs tracefs $tracefs 2> /dev/null || mounted=yes
if ! true 2> /dev/null >> $tracefs/kprobe_events; then
	echo "the kernel has no kprobe events, or lockdown forbids them." >&2
	exit 1
fi
remove # what a killed recording left
while [ $# -gt 0 ]; do
	probe "$@"
	shift 4
done
if [ ! -d $tracefs/events/$group/leave ]; then
	echo "the kernel lets none of its calls to the firmware be probed." >&2
	exit 1
fi
"${agent:?}" trace - "$(perf_event)" "$cpus" "$(layout enter)" "$(layout leave)"
