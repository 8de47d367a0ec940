# SPDX-License-Identifier: MIT
"""Runs `rimm check --watch`, and tells whether the watch really took place.

The kernel raises each SMI and sets its time limit, and neither is sealed. So a watch counts only
if nearly all the Bins that were due were sent, and nearly all their Tasks were carried out.
"""

import math
import shlex
from collections.abc import Iterator

from smiscope.rimm.channel import MAX_BINS
from smiscope.rimm.diagnosis import Diagnosis
from smiscope.session.guard import RELEASE_GUARD
from smiscope_core.model import SECOND, Notice

_MAX_LOST_SHARE = 0.01
_UPTIME_STEP_S = 0.01


def watch(diagnosis: Diagnosis, watch_ns: int, script: str | None) -> Iterator[Notice]:
    """Measures for that long, or while the script runs. Yields what stands against a pass."""
    session, rate_hz = diagnosis.backend.session, diagnosis.pace.rate_hz
    seconds = watch_ns / SECOND
    bins = min(math.ceil(seconds * rate_hz), MAX_BINS)
    if script:
        times = shlex.quote(f"{session.work}/watch-times")
        stamp = f"cut -d ' ' -f 1 /proc/uptime >> {times}"
        watched = diagnosis.watch(f"{stamp}\n{script}\n{stamp}", bins)
        start_s, end_s = map(float, session.shell.run(f"cat {times}").text.split())
        seconds = min(end_s - start_s - _UPTIME_STEP_S, bins / rate_hz)
    else:
        watched = diagnosis.watch(f"{RELEASE_GUARD}; sleep {seconds:.3f}", bins)

    due = math.floor(seconds * rate_hz)
    if script and watched.bins == bins:
        yield Notice(
            "during-outlasted-watch",
            "The command of --during outlasted the watch.",
            "Lengthen --watch."
            if bins < MAX_BINS
            else f"A watch has at most {MAX_BINS:,} Bins; lengthen --period.",
            blocks_pass=True,
        )
    if watched.bins + 1 < (1 - _MAX_LOST_SHARE) * due:
        yield Notice(
            "bins-not-sent",
            f"The target sent only {watched.bins:,} of the {due:,} Bins due in the watch.",
            "A suspend, CPU hotplug or a write to the module's control file stops them. If there "
            "was none, lengthen --period, or suspect the kernel.",
            blocks_pass=True,
        )
    if watched.late_tasks > _MAX_LOST_SHARE * watched.tasks:
        yield Notice(
            "tasks-timed-out",
            f"Of the {watched.tasks:,} Tasks of the watch, {watched.late_tasks:,} ran out of time "
            "and measured nothing.",
            "Check again while the machine is less busy. If that does not help, suspect the "
            "kernel, which sets the time limit of each SMI.",
            blocks_pass=True,
        )
