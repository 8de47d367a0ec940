#!/bin/sh
# SPDX-License-Identifier: MIT
# Runs one trial. script.py puts before this text: the functions start_probes, stop_probes, before,
# after, start_load and sync_clocks, and the variables TIMEOUT_S, HAS_LOAD and SYNCS_CLOCKS.
# How it went is left in outcome.txt; this shell's standard error is script-errors.txt.
control=/proc/smidriver/control
clocksource=/sys/devices/system/clocksource/clocksource0/current_clocksource
stage=start armed='' job='' full=''

note() { echo "$1: $2" >> "$TRIAL/outcome.txt"; }
# On a full disk, files end early and their writers may not say so.
check_room() {
	head -c 256K /dev/urandom 2> /dev/null > "$WORK/room" || full=yes
	rm -f "$WORK/room"
}
timer_hangs() { awk '$1 == ".nr_hangs" { n += $3; seen = 1 } END { if (seen) print n }' /proc/timer_list; }
warnings() { dmesg --level=emerg,alert,crit,err,warn; }

run_after() {
	(after) > "$WORK/after.txt" 2>&1
	after_status=$?
	note after_status $after_status
	[ $after_status = 0 ] || tail -c 20000 "$WORK/after.txt" > after-errors.txt
}

# A tool that is cut short may have files to remove, as cyclictest has in /dev/shm.
ask_job_to_end() {
	for signal in TERM 0 0 0 0 0 0 0 0 0; do
		kill "-$signal" "-$job" 2> /dev/null || break
		sleep 0.3
	done
}

finish() {
	status=$?
	set +e
	trap '' HUP INT TERM PIPE
	[ -z "$armed" ] || echo stop > $control
	# `timeout` gives 124 when the time is up, but also passes on a command's own 124.
	[ "$stage $status" != "workload 124" ] || [ -e "$WORK/job-ended" ] || note ended_by timeout
	# `timeout` gave the job a process group of its own.
	[ -z "$job" ] || [ "$status" = 0 ] || ask_job_to_end
	[ -z "$job" ] || kill -KILL "-$job" 2> /dev/null
	cd "$TRIAL" || exit
	stop_probes
	check_room
	case $stage in start | probes) ;; *) run_after ;; esac
	cd "$TRIAL" || exit
	# Reading a FIFO would never end, and a link may lead anywhere.
	note not_plain "$(find . ! -type f ! -type d -printf '%P, ' -delete | tr '\n' ' ' | cut -c -300)"
	[ -z "$armed" ] || cat /proc/smidriver/events > events.txt
	warnings | grep -vxFf "$WORK/kernel-log" > kernel-log.txt
	read -r source < $clocksource
	note clocksource_after "$source"
	note timer_hangs_after "$(timer_hangs 2> /dev/null)"
	note oversized "$(find . -type f ! -path ./smis.txt -size +2048M -print -exec truncate -s 1M {} + | head -n 1)"
	check_room
	note disk_full "$full"
	note stage "$stage"
	note status "$status"
	exit 0
}
trap finish EXIT
trap 'note ended_by signal; exit 1' HUP INT TERM PIPE

set -e
read -r source < $clocksource
note clocksource_before "$source"
note timer_hangs_before "$(timer_hangs 2> /dev/null)"
warnings > "$WORK/kernel-log" || true
# Made now, so that the timed window waits for no disk.
for file in stdout stderr window-begin window-end; do : > $file.txt; done
# Or the kernel would write back the last trial's files during this one.
sync -f "$WORK"

stage=probes
start_probes
stage=before
set -a
before
set +a
cd "$TRIAL"

# Stored runs call the stage of clock synchronisation `meeting`.
stage=meeting
sync_clocks
if [ "$HAS_LOAD" = 1 ]; then
	stage=arming
	armed=yes
	start_load
fi

stage=workload
timeout -k 10 "$TIMEOUT_S" sh "$WORK/job.sh" < /dev/null >> stdout.txt 2>> stderr.txt 5>&- &
job=$!
wait $job

if [ "$SYNCS_CLOCKS" = 1 ]; then
	[ -z "$armed" ] || echo stop > $control
	stage=meeting
	sync_clocks
fi
