# SPDX-License-Identifier: MIT
"""Records the machine's SMIs with the agent's sampler, which needs no module and no kprobe."""

import shlex
from collections.abc import Collection

from smiscope import agent
from smiscope.agent.sampler import housekeeping_cpus, sample_options
from smiscope.probes.base import Instrument
from smiscope.session import Session
from smiscope.session.driver import STATUS
from smiscope.session.modules import taken_cpus
from smiscope_core.model.container import cpus_out_of_reach
from smiscope_core.model.sampling import (
    CPU_TIMES,
    DEFAULT_PERIOD_NS,
    SMIS,
    SMIS_CLOCKS,
    SMIS_ERRORS,
)
from smiscope_workloads.base import Job

_SHORT_S = 3600
"""In a longer trial the totals come less often, to keep the file small."""

# The driver marks the timed window on the raw clock, and the sampler uses the monotonic one.
_FUNCTIONS = f"""
smis_agent() {{
{{prelude}}
unpack_agent
exec $agent "$@"
}}
smis_clocks() {{
    [ ! -e {STATUS} ] || echo '?' | smis_agent clock | tail -n 1 >> {SMIS_CLOCKS}
}}
"""

# A trial goes on without a sampler that cannot start. Its late events are then unsure.
_START = f"""smis_clocks
smis_agent sample {{options}} --duration 31d < /dev/null > {SMIS} 2> {SMIS_ERRORS} &
smis_pid=$! smis_waits=0
until grep -qs '^#' {SMIS}; do
    if ! kill -0 $smis_pid 2> /dev/null || [ $((smis_waits += 1)) -gt 600 ]; then
        kill -KILL $smis_pid 2> /dev/null || :
        echo "The sampler did not start." >> {SMIS_ERRORS}
        rm -f {SMIS}
        smis_pid=
        break
    fi
    sleep 0.05
done"""

_STOP = f"""if [ -n "${{smis_pid-}}" ]; then
    kill $smis_pid 2> /dev/null
    wait $smis_pid
    smis_clocks
    [ -s {SMIS_ERRORS} ] || rm -f {SMIS_ERRORS}
fi"""

_AT_EDGE = f"""grep '^cpu' /proc/stat > "$TRIAL/{CPU_TIMES.format(edge="$1")}" """


def prepare(session: Session, jobs: Collection[Job] = ()) -> Instrument:
    """The sampler keeps off the measured CPUs, and off those that a real-time task never leaves."""
    avoid = taken_cpus(session) | cpus_out_of_reach(session.facts)
    measured = {cpu for job in jobs for cpu in job.measured_cpus}
    if housekeeping_cpus(session.facts) - avoid - measured:
        avoid |= measured
    options = shlex.join(sample_options(session.facts, DEFAULT_PERIOD_NS, avoid=avoid))
    is_short = all(job.expected_s and job.expected_s <= _SHORT_S for job in jobs)
    options += f" --interval {1 if is_short else 10}s"
    functions = _FUNCTIONS.replace("{prelude}", agent.prelude())
    return Instrument(functions + _START.replace("{options}", options), _STOP, at_edge=_AT_EDGE)
