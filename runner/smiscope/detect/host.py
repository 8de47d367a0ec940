# SPDX-License-Identifier: MIT
"""Runs a guest's host during `detect`. It raises any load, and counts and times its own SMIs."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import Popen

from smiscope.detect import detector
from smiscope.detect.request import Request
from smiscope.detect.streaming import Handshake, detect_script
from smiscope.probes.base import Instrument
from smiscope.run.clock_sync import RunningScript, clock_sync_script, host_trial, running_script
from smiscope.run.loads import Injector
from smiscope.run.script import END_TRIAL, TRIAL_FOLDER, Steps
from smiscope.session import Permits, Session, authorise
from smiscope.session.modules import taken_cpus
from smiscope.targets.files import fetch
from smiscope_core.model import SECOND, MachineLost, SmiscopeError, last_lines
from smiscope_core.model.detection import GAPS
from smiscope_core.raw_files import RawFiles

_SPARE_S = 86_400
"""The host is told when the guest has finished. Until then, an emulator's clock may race."""
_COUNTING = (
    "  load the module smidriver, which taints the kernel until the next boot, on the host to "
    "count its SMIs, and in the guest to time its gaps with interrupts off"
)
# A host that cannot run the spinner goes on without it.
_START_SPINNER = """mkfifo "$WORK/spinning"
sh -c {script} < "$WORK/spinning" > {gaps} &
spinner=$!
exec 8> "$WORK/spinning"
until [ -s {gaps} ]; do kill -0 $spinner || {{ rm -f {gaps}; break; }}; sleep 0.05; done"""
_STOP_SPINNER = 'exec 8>&-; [ -z "${spinner:-}" ] || wait $spinner'


def prepare(host: Session, injector: Injector, request: Request, permits: Permits) -> Steps:
    """Passes the safety gate. Without a load, a host that cannot take the module will do."""
    seconds, load = request.duration_ns / SECOND, request.inject
    try:
        loads, events = ({"--inject": load}, load.max_pauses(seconds)) if load else ({}, 0)
        if load or permits.may_instrument(host.machine.name, host.facts, _COUNTING):
            authorise(host, loads, permits, events, hosts=True)
    except SmiscopeError as error:
        if load or isinstance(error, MachineLost):
            raise
    host.shell.run(host.undo_later(END_TRIAL))
    instruments = []
    # On one CPU it would take half of the guest's time. Xen hides the counter from dom0.
    if (host.facts.cpus or 1) > 1 and not host.facts.in_guest:
        alone = Request(
            request.duration_ns + _SPARE_S * SECOND, threshold_ns=SECOND, limit_ns=SECOND
        )
        with suppress(detector.NoFreeCpu):
            script = detect_script(host, detector.spin_args(host, alone, taken_cpus(host))[0])
            start = _START_SPINNER.format(script=shlex.quote(script), gaps=GAPS)
            instruments.append(Instrument(start, _STOP_SPINNER))
    return Steps(None, seconds + _SPARE_S, "", "", injector.prepare(load, seconds), instruments)


@contextmanager
def measuring(host: Session, steps: Steps, guest: Session, raw: RawFiles) -> Iterator[Handshake]:
    """Runs the host's trial around the guest's script, and yields the handshake with that."""
    begun = True
    with host_trial(host, steps) as synced:

        def handshake(process: Popen[bytes]) -> None:
            nonlocal begun
            script = RunningScript(guest.shell, process)
            if script.read_line() and not (begun := synced.begin(script)):
                raise _NotBegun

        with suppress(_NotBegun):
            yield handshake
            synced.disarm()
            with running_script(guest.shell, clock_sync_script()) as script:
                if script.read_line():
                    synced.end(script)
    fetch(host.shell, TRIAL_FOLDER, raw.folder)
    synced.save(raw)
    if not begun or raw.window() is None:
        errors = last_lines(raw.text("script-errors.txt")) or "It printed nothing."
        raise SmiscopeError(f"The measurement on {host.machine.name} failed. {errors}")


class _NotBegun(Exception):
    pass
