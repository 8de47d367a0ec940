# SPDX-License-Identifier: MIT
"""What the two tick tracers share."""

from smiscope.probes._recorder import start_recorder, stop_recorder
from smiscope.probes.base import Instrument

_ALONE = """
if [ -e ticks.txt ]; then
    echo "The probes ticks and ticks-ftrace write the same files; keep one in the plan." >&2
    exit 1
fi
"""

# A CPU whose tick neither stops nor restarts during the trace shows its state only here.
_NOTE_STOPPED = """
[ ! -e ticks.txt ] || awk '$1 == "cpu:" { cpu = $2 }
    $1 == ".tick_stopped" && $3 { cpus = cpus " " cpu }
    END { print "stopped:" cpus }' /proc/timer_list >>ticks.txt
"""


def tick_instrument(tracer: str, command: str) -> Instrument:
    start = f"{_ALONE}echo 'tracer: {tracer}' >ticks.txt{start_recorder('ticks', command)}"
    return Instrument(start, _NOTE_STOPPED + stop_recorder("ticks"))
