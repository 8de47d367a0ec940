# SPDX-License-Identifier: MIT
"""Records C-states, frequency and watts with turbostat, and the kernel's cpuidle counters."""

from smiscope.probes.base import Instrument
from smiscope.session import Session
from smiscope_core.model import Need, SmiscopeError, last_lines

_NEED = Need("turbostat", debian="linux-cpupower", fedora="kernel-tools")
_ALL_COLUMNS = "--enable Time_Of_Day_Seconds"
_BASIC_COLUMNS = "--show Time_Of_Day_Seconds,CPU,TSC_MHz,IRQ,SMI"
_BASIC_AND_IDLE_COLUMNS = f"{_BASIC_COLUMNS},sysfs"

# An idle CPU's counters move only when it wakes, and reading stat_refresh wakes every CPU.
_AT_EDGE = """read -r _ 2> /dev/null < /proc/sys/vm/stat_refresh
{
    snapshot
    for _state in /sys/devices/system/cpu/cpu[0-9]*/cpuidle/state[0-9]*; do
        [ -d "$_state" ] || break
        for _file in "$_state/name" "$_state/time" "$_state/usage"; do
            read -r _value < "$_file" && echo "$_file:$_value"
        done
    done
} > "$TRIAL/cpuidle-$1.txt"
"""

_START = """turbostat --quiet {options} --out turbostat.txt < /dev/null 2> turbostat-errors.txt &
turbostat_pid=$! turbostat_waits=0
until [ -s turbostat.txt ]; do
    if ! kill -0 $turbostat_pid 2> /dev/null || [ $((turbostat_waits += 1)) -gt 300 ]; then
        echo "turbostat printed no interval: $(tail -n 3 turbostat-errors.txt)" >&2
        exit 1
    fi
    sleep 0.05
done
now_ns=$(grep -s '^now_ns:' /proc/smidriver/status ||
    sed -n 's/^now at \\([0-9]*\\) nsecs$/now_ns: \\1/p; 5q' /proc/timer_list)
turbostat_offset_ns=$(($(date +%s%N) - ${{now_ns#*:}}))"""

# On SIGINT turbostat ends its interval, prints it and exits. The time of day that goes with the
# first snapshot's now_ns lets the report place the intervals in the timed window. It is found from
# the window's own clock: the driver's is CLOCK_MONOTONIC_RAW, and timer_list's is not.
_STOP = """if [ -n "${turbostat_pid-}" ]; then
    kill -INT $turbostat_pid 2> /dev/null
    (sleep 5; kill -KILL $turbostat_pid) > /dev/null 2>&1 &
    wait $turbostat_pid
    kill $! 2> /dev/null
    if begin_ns=$(grep -sm 1 ^now_ns: cpuidle-begin.txt); then
        day_ns=$((${begin_ns#*:} + turbostat_offset_ns))
        printf 'time_of_day: %d.%09d\\n' $((day_ns / 1000000000)) $((day_ns % 1000000000)) \\
            >> cpuidle-begin.txt
    fi
fi"""


def prepare(session: Session) -> Instrument:
    session.require([_NEED])
    facts = session.facts
    options = f"--interval {0.25 if facts.platform == 'emulated' else 1} {_columns(session)}"
    if facts.cpu_vendor not in (None, "GenuineIntel"):
        options += " --hide SMI"  # It would print zeros for a counter that does not exist.
    return Instrument(_START.format(options=options), _STOP, at_edge=_AT_EDGE)


def _columns(session: Session) -> str:
    """Where APERF and MPERF read 0, turbostat's usual columns make it start over for ever."""
    has_aperf = session.shell.run("grep -qw aperfmperf /proc/cpuinfo", check=False).status == 0
    basic = _BASIC_AND_IDLE_COLUMNS, _BASIC_COLUMNS
    for columns in (_ALL_COLUMNS, *basic) if has_aperf else basic:
        once = f"turbostat --quiet --interval 0.1 --num_iterations 1 {columns}"
        done = session.shell.run(f"timeout -s KILL 10 {once} < /dev/null", check=False)
        if done.status == 0 and "Time_Of_Day_Seconds" in done.text:
            return columns
    raise SmiscopeError(
        f"turbostat does not work on {session.machine.name}. It needs the module msr and a "
        f"version from 2018 or later; or remove the probe from the plan.\n{last_lines(done.stderr)}"
    )
