# SPDX-License-Identifier: MIT
"""What the two tick tracers share."""

from dataclasses import replace

from smiscope.probes._recorder import recorder
from smiscope.probes.base import Instrument

# A CPU whose tick neither stops nor restarts during the trace shows its state only here.
_LIST_STOPPED = """awk '$1 == "cpu:" { cpu = $2 }
    $1 == ".tick_stopped" && $3 { cpus = cpus " " cpu }
    END { print "stopped:" cpus }' /proc/timer_list"""

# A tracer becomes ready on a tick. Armed right then, regular SMIs would meet the tick at the same
# phase in every trial, and luck would pass for a property of the kernel. 20 ms is a whole number
# of periods at each usual HZ.
_LEAVE_THE_BEAT = 'sleep "$(printf 0.%06d $(($(od -An -N4 -tu4 /dev/urandom) % 20000)))"\n'


def tick_instrument(tracer: str, command: str) -> Instrument:
    tracing = recorder(f"ticks-{tracer}", command, f"{_LIST_STOPPED} >>ticks-{tracer}.txt")
    return replace(tracing, start=tracing.start + _LEAVE_THE_BEAT)
