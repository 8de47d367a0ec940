# SPDX-License-Identifier: MIT
"""Traces the timer tick with SystemTap or, where that cannot be had, with ftrace."""

import shlex
from dataclasses import replace

from smiscope.probes._systemtap import staprun_command
from smiscope.probes.base import Instrument, recorder
from smiscope.session import Session
from smiscope.targets.files import send
from smiscope_core.assets import read_sources
from smiscope_core.model import MachineLost, Notice, SmiscopeError

# A CPU whose tick neither stops nor restarts during the trace shows its state only here.
_LIST_STOPPED = """awk '$1 == "cpu:" { cpu = $2 }
    $1 == ".tick_stopped" && $3 { cpus = cpus " " cpu }
    END { print "stopped:" cpus }' /proc/timer_list"""

# A tracer becomes ready on a tick. Armed right then, regular SMIs would meet the tick at the same
# phase in every trial, and luck would pass for a property of the kernel. 20 ms is a whole number
# of periods at each usual HZ.
_RANDOM_DELAY = 'sleep "$(printf 0.%06d $(($(od -An -N4 -tu4 /dev/urandom) % 20000)))"\n'


def prepare(session: Session) -> Instrument:
    try:
        return _instrument("systemtap", staprun_command(session, "ticks", "ticks.bin"))
    except MachineLost:
        raise
    except SmiscopeError as error:
        notice = Notice(
            "traced-by-ftrace",
            f"Ticks were traced by ftrace, not SystemTap: {error}",
            "The figures are the same, but the firmware's own SMIs cannot be tied to a late tick. "
            "For that, install a SystemTap that supports this kernel.",
        )
    return replace(prepare_ftrace(session), notices=(notice,))


def prepare_ftrace(session: Session) -> Instrument:
    """It needs no compiler and no module."""
    folder = f"{session.work}/ticks-ftrace"
    send(session.shell, read_sources("stap-scripts", "ftrace-ticks"), folder)
    return _instrument("ftrace", f"sh {shlex.quote(folder)}/ftrace-ticks")


def _instrument(tracer: str, command: str) -> Instrument:
    tracing = recorder(f"ticks-{tracer}", command, f"{_LIST_STOPPED} >>ticks-{tracer}.txt")
    return replace(tracing, start=tracing.start + _RANDOM_DELAY)
