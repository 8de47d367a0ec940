#!/bin/sh
# SPDX-License-Identifier: MIT
# Makes the agent ready to run as "$agent". `packed` prints it, compressed and in base64.
# Its file is deleted at once and lives on as descriptor 7, so that nothing can be left behind.
agent=/proc/self/fd/7 on_hardware=${on_hardware:-0}

# A hardened machine lets programs run from only some of these.
unpack_agent() {
	for folder in "${TMPDIR:-/tmp}" /dev/shm /var/tmp "${XDG_RUNTIME_DIR:-/run}" "${HOME:-/}" /var/lib; do
		file=$(mktemp "$folder/smiscope-agent.XXXXXX" 2> /dev/null) || continue
		packed | base64 -d | gzip -d > "$file" && chmod 700 "$file"
		exec 7< "$file"
		rm -f "$file"
		! $agent > /dev/null 2>&1 || return 0
	done
	echo "No folder lets smiscope run its agent. Set TMPDIR to one that is not mounted noexec." >&2
	exit 1
}

# Prints TYPE,CONFIG,VOUCHED_FOR of perf's SMI counter, or a dash. On hardware, the 0 of one that
# the processor is known to have is a count. AMD's event 0x2b is listed from Zen 2 on.
perf_event() {
	msr=/sys/bus/event_source/devices/msr
	if [ -e $msr/events/smi ] && read -r type < $msr/type && IFS='=' read -r _ config < $msr/events/smi; then
		echo "$type,$((config)),$on_hardware"
		return
	fi
	awk -F '\t*: ' -v on_hardware="$on_hardware" '$0 == "" { exit } { is[$1] = $2 } END {
		family = is["cpu family"]
		if (is["vendor_id"] != "AuthenticAMD" || family < 23) print "-"
		else print "4,43," (on_hardware && (family > 23 || is["model"] >= 48)) }' /proc/cpuinfo
}
