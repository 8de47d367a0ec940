#!/bin/sh
# SPDX-License-Identifier: MIT
# Locks the machine for $OWNER until standard input closes, then runs $WORK/undo/* from last to
# first. The machine cleans up by itself, so it does not matter how the client went away.
# The file $GUARD_FILE$MARK admits the session's scripts; guard.py says how.
set -u
lock=/run/smiscope.lock
# A container that can reach the host's lock takes that one.
# shellcheck disable=SC3013 # Every shell of Linux has -ef.
[ /proc/1/root/run -ef /run ] || [ ! -w /proc/1/root/run ] || lock=/proc/1/root$lock

if ! flock -s -w 0 /proc/self/status true; then
	echo "It needs the flock of util-linux, and coreutils. Busybox is enough only for detect and doctor." >&2
	exit 1
fi
exec 9>> $lock || exit
if ! flock -n 9; then
	read -r holder pid < $lock
	if [ "$holder" != "$OWNER" ]; then
		echo "busy $pid"
		exit
	fi
	# Our own earlier self, which has not noticed that its link is gone.
	kill "$pid"
	flock -w 120 9 || { echo "busy $pid"; exit; }
fi
echo "$OWNER $$" > $lock

# undo report|quietly
undo() {
	for guard in "$GUARD_FILE"*; do
		if [ ! -e "$guard" ] || ! command exec 7< "$guard"; then continue; fi
		rm -f "$guard"
		# Not for ever: a script may be waiting for input from a dead link.
		flock -w 20 7
		exec 7<&-
	done
	printf '%s\n' "$WORK"/undo/* | sort -r | while read -r step; do
		[ ! -e "$step" ] || sh "$step" < /dev/null > /dev/null 2>&1 9>&-
	done
	[ "$1" = quietly ] || cat "$WORK/left-behind" 2> /dev/null
	# A user's command that is still running may add a file while the folder is being emptied.
	rm -rf --one-file-system "$WORK" 2> /dev/null || rm -rf --one-file-system "$WORK"
}
# Steps that a crash left behind speak of another boot's processes and modules.
read -r boot < /proc/sys/kernel/random/boot_id
[ -e "$WORK/$boot" ] || rm -rf "$WORK/undo"
undo quietly
trap 'trap "" HUP INT TERM PIPE; undo report' EXIT
trap exit HUP INT TERM PIPE
umask 022
# Only root may enter: the folder holds users' commands, their output and copies of the kernel.
mkdir -m 700 "$WORK" && mkdir "$WORK/undo" && : > "$WORK/$boot" && : > "$GUARD_FILE$MARK" || exit
echo "locked $boot"
read -r _
