# SPDX-License-Identifier: MIT
"""Defines what a probe adds to a trial's script."""

from dataclasses import dataclass

from smiscope_core.model import Notice


@dataclass(frozen=True)
class Instrument:
    """This is a probe that its function in PROBES has prepared on one machine.

    Both parts run in the trial's own shell and folder, whose files become the raw files.
    """

    start: str
    """Runs before the driver is armed. Returns once recording, or fails with a reason on stderr."""
    stop: str
    """Runs after the driver is disarmed, even if the trial failed or `start` never ran."""
    notices: tuple[Notice, ...] = ()
    at_edge: str = ""
    """This runs under the load, just before and after the workload, with `begin` or `end` as $1.

    It never runs beside the workload's tool, whose work would then fall outside the timed window.
    """


def recorder(name: str, command: str, before_stop: str = ":") -> Instrument:
    """Runs a tracer that prints `recording` when ready, and finishes its files on SIGTERM.

    Its errors go to NAME.log. `before_stop` is shell that runs just before it is stopped.
    Two probes that ask for the same recorder share one.
    """
    pid = f"{name.replace('-', '_')}_pid"
    start = f"""
if [ -z "${{{pid}:-}}" ]; then
    mkfifo {name}.ready
    {command} </dev/null >{name}.ready 2>{name}.log &
    {pid}=$!
    read -r recorder_state <{name}.ready || :
    rm {name}.ready
    if [ "$recorder_state" != recording ]; then
        echo "The recorder {name} did not start:" >&2
        cat {name}.log >&2
        exit 1
    fi
fi
"""
    stop = f"""
if [ -n "${{{pid}:-}}" ]; then
    {before_stop}
    kill "${pid}" 2>/dev/null || :
    wait "${pid}" 2>/dev/null || :
    {pid}=
    [ -s {name}.log ] || rm -f {name}.log
fi
"""
    return Instrument(start, stop)
