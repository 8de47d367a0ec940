#!/bin/sh
# SPDX-License-Identifier: MIT
# These functions run a --during command. during.py defines $during_command, $during_bytes and
# end_marked before this text.
during_leader=''

# start_during [FIFO]
# The command runs in a session of its own, and FIFO is held open until it has ended. The end of
# its output is kept in memory. Ending `cat` gets that reported, whoever still has the pipe open.
start_during() {
	# shellcheck disable=SC2016 # The inner shell expands these.
	printf '%s\n' "run() { ${during_command:?}; }" 'trap : TERM
		{ run < /dev/null 2>&1 8>&-; echo "during status $?" >&2; } 8> "$1" |
			cat | { trap "" TERM; echo "during output $(tail -c "$2" | base64 -w 0)" >&2; }' |
		setsid sh -s "${1:-/dev/null}" "${during_bytes:?}" > /dev/null 3<&- 4>&- 5>&- 7<&- &
	during_leader=$!
}

# await_during TENTHS_OF_A_SECOND
await_during() {
	tenths=$1
	while [ $((tenths -= 1)) -ge 0 ] && kill -0 "$during_leader" 2> /dev/null; do sleep 0.1; done
}

# The first status counts, so that of a command which has ended stands.
stop_during() {
	[ -n "$during_leader" ] || return 0
	echo "during status running" >&2
	end_marked
	await_during 5
	kill -TERM "-$during_leader" 2> /dev/null
	await_during 300
	kill -KILL "-$during_leader" 2> /dev/null
	during_leader=''
}
