#!/bin/sh
# SPDX-License-Identifier: MIT
#
# usage: trace.sh AGENT_OPTIONS [NUMBER FUNCTIONS ENTRY_FIELDS RETURN_FIELDS]...
# Probes the first of each FUNCTIONS that the kernel has, or prints "missing NUMBER". Empty fields
# mean no probe there. Then the agent prints the hits until standard input ends. agent.sh and the
# function taken_cpus come before this text.
set -euf
tracefs=/sys/kernel/tracing group=smiscope_calls mounted=''
options=$1
shift

remove() {
	for event in enter leave; do
		[ ! -d $tracefs/events/$group/$event ] || echo "-:$group/$event" >> $tracefs/kprobe_events ||
			[ ! -d $tracefs/events/$group/$event ] # The session's cleanup may have come first.
	done
}

leave() {
	trap '' INT TERM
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

# Removing a probe waits for a kernel thread on each CPU. So if a real-time task has taken one since
# the start, the agent is only paused, and holds the probes until that task has stopped.
hold_probes() {
	read -r _ || true
	[ -n "$(taken_cpus)" ] || return 0
	echo pause
	while [ -n "$(taken_cpus)" ]; do sleep 5; done
}

record() {
	trap leave EXIT
	trap '' HUP PIPE
	trap 'exit 1' INT TERM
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
	# shellcheck disable=SC2086 # The options are several words.
	hold_probes <&3 | {
		"${agent:?}" trace $options "$(layout enter)" "$(layout leave)" || { echo failed; exit 1; }
	}
}

unpack_agent
# The recording cleans up by itself, even after this shell has been ended, so it closes descriptor 6,
# the guard of session/guard.py.
exec 3<&0 6<&-
record "$@" &
wait $!
