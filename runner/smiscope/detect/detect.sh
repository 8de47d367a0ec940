#!/bin/sh
# SPDX-License-Identifier: MIT
#
# usage: detect.sh watch|spin|sample|count [AGENT_OPTION]...
# Measures and prints as it goes. The end of standard input ends the measurement early, so a cut
# link leaves nothing running. The functions start_during, stop_during and start_driver come before
# this text, and for the agent so does agent.sh. start_driver lists what it starts in $started.
set -eu
export LC_ALL=C
proc=/proc/smidriver mode=$1
shift
listener='' child='' started=''

cleanup() {
    set +e
    trap '' PIPE USR1
    # shellcheck disable=SC2086 # Either may be empty.
    kill $listener $child 2>/dev/null
    for file in $started; do echo stop >"$file"; done
    stop_during
}
trap cleanup EXIT
trap 'exit 1' HUP INT PIPE TERM

# This uses only builtins, so that it takes the time of no other program.
show_steal() {
    stolen=''
    while read -r name _ _ _ _ _ _ _ ticks _; do
        case $name in cpu) ;; cpu*) stolen="$stolen ${name#cpu}=$ticks" ;; *) break ;; esac
    done </proc/stat
    echo "steal:$stolen" >&2
}

begin() {
    show_steal
    start_driver
    # Closing descriptor 6 releases the guard of session/guard.py.
    exec 3<&0 6<&-
}

if [ "$mode" = watch ]; then
    begin
    { read -r _ <&3 || true; echo stop >$proc/detector; } >/dev/null 2>&1 &
    listener=$!
    start_during
    cat $proc/gaps
else
    unpack_agent
    trap start_during USR1
    begin
    "${agent:?}" "$mode" --notify-parent --until-eof "$@" <&3 &
    child=$!
    # The agent's signal ends the first wait.
    wait $child || [ $? -gt 128 ]
    wait $child || [ $? = 127 ]
    child=''
fi
show_steal
