# SPDX-License-Identifier: MIT
"""What the two tick tracers share."""

from smiscope.probes._recorder import recorder
from smiscope.probes.base import Instrument

# A CPU whose tick neither stops nor restarts during the trace shows its state only here.
_LIST_STOPPED = """awk '$1 == "cpu:" { cpu = $2 }
    $1 == ".tick_stopped" && $3 { cpus = cpus " " cpu }
    END { print "stopped:" cpus }' /proc/timer_list"""


def tick_instrument(tracer: str, command: str) -> Instrument:
    return recorder(f"ticks-{tracer}", command, f"{_LIST_STOPPED} >>ticks-{tracer}.txt")
