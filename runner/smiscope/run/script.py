# SPDX-License-Identifier: MIT
"""Writes the one shell script that is a trial on one machine."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from smiscope import agent
from smiscope.probes.base import Instrument
from smiscope.session.driver import lease_script
from smiscope.session.guard import RELEASE_GUARD
from smiscope.session.lock import WORK, mark_processes

TRIAL_FOLDER = f"{WORK}/trial"

_WAIT_AS_PEER = "echo armed >&3; read -r _ <&4"
"""This says that the machine is ready, and waits for a line."""
_CLOSE_CLIENT_FDS = "3>&- 4<&-"
"""Descriptors 3 and 4 lead to the client. A daemon that kept them would keep the trial open."""

END_TRIAL = f"""! flock -n {WORK}/trial.lock true || exit 0
read -r pid < {WORK}/trial.pid && kill "$pid" || exit 0
timeout 40 flock {WORK}/trial.lock true || kill -KILL "-$pid"
"""
"""This ends a trial that is under way, letting it clean up.

A trial that was killed has left its process id, which may be another program's by now.
"""

_UNTIMED_S = 3600
"""This is allowed for everything outside the timed window."""


@dataclass(frozen=True)
class Steps:
    command: str | None
    """This is None for a peer or a host, whose window lasts as long as the target's trial."""
    timeout_s: float
    before: str = ""
    after: str = ""
    start_load: str = ""
    """This is from `Injector.prepare`, and is empty for the baseline."""
    instruments: Sequence[Instrument] = ()
    uses_agent: bool = False


def setup_script(setup: str, mark: int) -> str:
    """Returns the script for a job's `setup`. `end_processes` ends one that is cut short."""
    return f"{mark_processes(mark)}\n{RELEASE_GUARD}\nset -e; export WORK={WORK}; cd $WORK\n{setup}"


def trial_script(steps: Steps, mark: int, clock_sync: str = "") -> str:
    """Returns shell that runs the steps and leaves the raw files in TRIAL_FOLDER.

    It holds the guard until END_TRIAL can find it. `mark` is for `end_processes`.
    A guest and its host run `clock_sync` on both sides of the timed window.
    """
    command = (
        _WAIT_AS_PEER if steps.command is None else f"exec {_CLOSE_CLIENT_FDS}\n{steps.command}"
    )
    at_edge = "\n".join(instrument.at_edge for instrument in steps.instruments)
    unpack = f"{agent.prelude()}\nunpack_agent\n" if steps.uses_agent else ""
    job = (
        f"{unpack}at_edge() {{\n:\n{at_edge}\n}}\n"
        f"{_text('window.sh')}at_edge begin\nwindow_begin\n(\n{command}\n)\nstatus=$?\n"
        '[ -s "$TRIAL/window-end.txt" ] || window_end\n'
        'at_edge end\n: > "$WORK/job-ended"\nexit $status\n'
    )
    functions = {
        "start_probes": "\n".join(instrument.start for instrument in steps.instruments),
        "stop_probes": "\n".join(instrument.stop for instrument in reversed(steps.instruments)),
        "before": steps.before,
        "start_load": steps.start_load and f"{steps.start_load}\n{lease_script('load')}",
        "after": steps.after,
    }
    trial = "".join(
        f"{name}() {{\n:\n{body}\n}} {_CLOSE_CLIENT_FDS}\n" for name, body in functions.items()
    )
    trial += f"sync_clocks() {{\n:\n{clock_sync}\n}} <&4 >&3\n"
    trial += f"HAS_LOAD={bool(steps.start_load):d} SYNCS_CLOCKS={bool(clock_sync):d}\n"
    trial += f"TIMEOUT_S={steps.timeout_s:.3f}\n"
    # The lock is `flock`'s alone (-o), so it is free once the trial's shell has finished.
    return f"""export WORK={WORK} TRIAL={TRIAL_FOLDER}
[ -d $WORK/undo ] && rm -rf $TRIAL $WORK/job-ended && mkdir $TRIAL && cd $TRIAL || exit
{_write_file("$WORK/job.sh", job)}
{_write_file("$WORK/trial.sh", trial + _text("trial.sh"))}
exec 3>&1 4<&0 < /dev/null > /dev/null 2> script-errors.txt
{mark_processes(mark)}
flock -o $WORK/trial.lock sh -c 'echo $$ > $WORK/trial.pid; {RELEASE_GUARD}
  exec timeout -k 60 {steps.timeout_s + _UNTIMED_S:.0f} sh $WORK/trial.sh'
read -r pid < $WORK/trial.pid && rm $WORK/trial.pid
kill -KILL "-$pid" 2> /dev/null
exit 0
"""


def _text(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def _write_file(path: str, text: str) -> str:
    end = hashlib.sha256(text.encode()).hexdigest()  # a line that the text cannot hold
    return f"cat > {path} <<'{end}'\n{text}\n{end}"
