#!/bin/sh
# SPDX-License-Identifier: MIT
#
# usage: detect.sh INJECT watch SETTINGS
#        detect.sh INJECT spin AGENT_ARGUMENTS...
#        detect.sh INJECT count MSR_CPUS PERF_CPUS MAY_LOAD_MSR SECONDS STEPS STEP_SECONDS
# Measures and prints as it goes. INJECT is a generator's settings, and may be empty. The end of
# standard input ends the measurement early, so a cut link leaves nothing running. The functions
# start_during and stop_during come before this text, and for `spin` so does agent.sh.
set -eu
export LC_ALL=C
proc=/proc/smidriver
inject=$1 mode=$2
shift 2
listener='' child='' started='' loaded_msr='' stopped=''

tidy() {
    set +e
    trap '' PIPE USR1
    # shellcheck disable=SC2086 # Either may be empty.
    kill $listener $child 2>/dev/null
    for file in $started; do echo stop >"$proc/$file"; done
    stop_during
    [ -z "$loaded_msr" ] || modprobe -r msr
}
trap tidy EXIT
trap 'exit 1' HUP INT PIPE TERM

# start CONTROL_FILE STATUS_FILE SETTINGS
start() {
    { echo "start $3" >"$proc/$1"; } 2>/dev/null && started="$1 $started" && return
    sed -n 's/^error: /The driver refused: /p' "$proc/$2" >&2
    exit 1
}

start_generator() {
    [ -z "$inject" ] || start control status "$inject"
}

# Runs a command when standard input ends.
listen() {
    exec 3<&0
    { read -r _ <&3 || true; "$@"; } >/dev/null 2>&1 &
    listener=$!
}

stop_detector() {
    echo stop >$proc/detector
}

# Builtins only, so that it takes the time of no other program.
show_steal() {
    stolen=''
    while read -r name _ _ _ _ _ _ _ ticks _; do
        case $name in cpu) ;; cpu*) stolen="$stolen ${name#cpu}=$ticks" ;; *) break ;; esac
    done </proc/stat
    echo "steal:$stolen" >&2
}

watch() {
    show_steal
    start_generator
    start detector detector "$1"
    listen stop_detector
    start_during
    cat $proc/gaps
    show_steal
}

spin() {
    unpack_agent
    event=$(perf_event)
    trap start_during USR1
    show_steal
    start_generator
    exec 3<&0
    "${agent:?}" spin /dev/cpu "$event" "$@" <&3 &
    child=$!
    # The agent's signal ends the first wait.
    wait $child || [ $? -gt 128 ]
    wait $child || [ $? = 127 ]
    child=''
    show_steal
}

# MSR_SMI_COUNT of each CPU. The offset in the device is the register's number, 0x34.
read_msrs() {
    for cpu in $(echo "$msr_cpus" | tr , ' '); do
        dd if="/dev/cpu/$cpu/msr" bs=8 count=1 skip=52 iflag=skip_bytes status=none
    done | od -An -v -tu8 -w65536
}

sample_msrs() {
    counts=$(read_msrs)
    read -r uptime _ </proc/uptime
    echo "sample $uptime $counts"
}

count_by_msr() {
    echo 'counter msr'
    start_generator
    sample_msrs
    start_during
    while [ "$steps" -gt 0 ] && [ -z "$stopped" ]; do
        sleep "$step_seconds" &
        child=$!
        wait $child && child=''
        sample_msrs
        steps=$((steps - 1))
    done
}

count_by_perf() {
    echo "counter $1"
    start_generator
    perf stat -x, -A -C "$perf_cpus" -e "$1" --no-scale --log-fd 1 -I "$step_ms" sleep "$seconds" &
    child=$!
    [ -z "${during_script:-}" ] || sleep 0.3 # for perf to begin
    start_during
    status=0
    [ -n "$stopped" ] || wait $child || status=$?
    if [ -n "$stopped" ]; then
        kill -INT $child 2>/dev/null || true
        wait $child || true
        status=0
    fi
    child=''
    return $status
}

# AMD's event is pinned, as a counter that took turns with others would miss SMIs.
perf_events() {
    echo msr/smi/
    ! grep -q AuthenticAMD /proc/cpuinfo || echo ls_smi_rx:D r2b:D
}

count() {
    msr_cpus=$1 perf_cpus=$2 may_load_msr=$3 seconds=$4 steps=$5 step_seconds=$6
    step_ms=$(awk "BEGIN { printf \"%d\", $step_seconds * 1000 + 1 }")
    trap 'stopped=yes' USR1
    listen kill -USR1 $$
    # Loading and unloading msr wait for a kernel thread on each CPU, which may never get to run.
    if [ "$may_load_msr" = yes ] && [ ! -e /sys/class/msr ] && modprobe -q msr 2>/dev/null; then
        loaded_msr=yes
    fi
    # The device comes first, for it shows whether the counter has ever moved.
    first=$(read_msrs 2>/dev/null)
    case $first in *[1-9]*) count_by_msr; return ;; esac
    perf --version >/dev/null 2>&1 || echo lacks perf
    for event in $(perf_events); do
        if perf stat -x, -C "$perf_cpus" -e "$event" true 2>&1 | grep -q '^[0-9][0-9]*,'; then
            count_by_perf "$event"
            return
        fi
    done
    [ -z "$first" ] || count_by_msr
}

case $mode in
watch) watch "$@" ;;
spin) spin "$@" ;;
count) count "$@" ;;
esac
