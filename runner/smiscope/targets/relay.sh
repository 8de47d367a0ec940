#!/bin/sh
# SPDX-License-Identifier: MIT
# usage: relay.sh MARK FILE COMMAND...
# Runs, on the client, a command such as srun or kubectl that carries a script to a machine. The
# far end prints "MARK begin" and "MARK status N" on standard error, before and after the script.
# What comes between them is passed on, except for Slurm's messages, and N is the exit status.
# Without both lines the script was cut short: then the status is 255, and FILE has what the
# command said.
mark=$1 file=$2
shift 2
exec 3>&1
{
	"$@" 2>&1 >&3 3>&-
	echo "$mark exit $?"
} | {
	exec 3>&-
	trap '' PIPE
	state=before said=''
	while IFS= read -r line; do
		text=${line%"$mark "*} end=''
		[ "$text" != "$line" ] || end='
'
		case $state:$text in
		during:srun:\ * | during:slurmstepd*:\ *) said=$said$text$end ;;
		during:*) printf %s "$text$end" >&2 ;;
		*) said=$said$text$end ;;
		esac
		case $line in
		*"$mark begin") state=during said='' ;;
		*"$mark status "*) state=after status=${line##* } ;;
		*"$mark exit "*) break ;;
		esac
	done
	if [ "$state ${line##* }" = "after 0" ]; then
		exit $((status == 255 ? 254 : status))
	fi
	printf '%s\n' "${said:-Its command ended with status ${line##* }.}" > "$file"
	exit 255
}
