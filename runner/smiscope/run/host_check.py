# SPDX-License-Identifier: MIT
"""Checks that a guest is stopped by its host's pauses, and so runs on that host."""

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from random import Random

from smiscope.run.clock_sync import clock_sync_script
from smiscope.run.roles import TrialMachine, workload_machine
from smiscope.run.trial import Testbed
from smiscope.targets.shell import QUIET_S
from smiscope_core.model import MS, SECOND, Load, Notice
from smiscope_core.model.detection import other_host_notice
from smiscope_core.raw_files import STDOUT, RawFiles
from smiscope_workloads.base import Job

_LONG_NS = 2 * MS
"""Four of the agent's naps."""
_ENOUGH_NS = 100 * MS
_MAX_S = 10


def check_guest_runs_on_host(
    testbed: Testbed, host: TrialMachine, loads: Iterable[Load]
) -> list[Notice]:
    """Raises the plan's longest pause, or less, twice or so while the guest watches."""
    fit = (load for load in loads if load.longest_ns >= _LONG_NS and load.rate_hz * _MAX_S >= 1)
    load = max(fit, key=lambda load: load.longest_ns, default=None)
    if load is None:
        return []
    load = load.capped_at(_ENOUGH_NS)
    guest = workload_machine(testbed.members)
    guest.session.say(f"Checking that {guest.name} runs on {host.name}")
    seconds = min(2.2 * (load.period_ns or SECOND / load.rate_hz) / SECOND, _MAX_S)
    job = Job(f"{{ sleep {seconds:.3f}; echo '?'; }} | {clock_sync_script()}", seconds)
    pair = replace(testbed, members=[guest, host], instruments=())
    starts = pair.prepare_loads({host: load.for_trial(Random(0))}, 120, seconds)
    with tempfile.TemporaryDirectory() as scratch:
        places = {guest: RawFiles(Path(scratch, "guest")), host: RawFiles(Path(scratch, "host"))}
        pair.run_scripts(job, 120, QUIET_S + 10 * seconds, starts, places)
        window, answer = places[host].window(), places[guest].text(STDOUT).split()
    # The host's window is the wider, so its first or last pause may have missed the guest's.
    if not (window and window.smm_ns and window.fired and window.fired > 1 and len(answer) > 4):
        return []  # If something failed, the trials will say what.
    usual_ns, longest_ns = window.smm_ns // window.fired, int(answer[4])
    if longest_ns >= 0.9 * usual_ns:
        return []
    seen = f"it never stood still for over {longest_ns / MS:.1f} ms"
    return [
        other_host_notice(guest.name, host.name, f"they took {usual_ns / MS:.1f} ms, and {seen}")
    ]
