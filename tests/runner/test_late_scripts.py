# SPDX-License-Identifier: MIT
"""Scripts that reach a machine while it tidies up, as after a hang or over a slow link."""

from contextlib import contextmanager

import pytest

from smiscope.probes.ticks import prepare_ftrace
from smiscope.run.script import END_TRIAL, Steps, setup_script, trial_script
from smiscope.scan.scan import _try, open_scan
from smiscope.session import open_session
from smiscope.session.driver import load_driver, read_status
from smiscope.session.processes import end_processes
from smiscope_core.model import MachineLost
from support.servers import wait_until_tidy

pytestmark = pytest.mark.vm

LET_GO = "read -r _ holder < /run/smiscope.lock; kill $holder"


@contextmanager
def tidying(guest):
    """A session whose machine is in its last undo step until the block ends."""
    guest.shell.run("rm -f /run/tidying /run/go-on; mkfifo /run/tidying /run/go-on")
    with open_session(guest, print) as session:
        steps = ("echo > /run/tidying; cat /run/go-on", end_processes(session.mark), END_TRIAL)
        session.held.run(" && ".join(map(session.undo_later, steps)))
        guest.shell.run(f"{LET_GO}; cat /run/tidying", timeout_s=60)
        try:
            yield session
        finally:
            guest.shell.run("echo > /run/go-on", timeout_s=60)


def a_trial(session):
    session.held.run(trial_script(Steps("touch /run/too-late", 60), session.mark))


@pytest.mark.parametrize(
    "late", [a_trial, load_driver, prepare_ftrace, lambda session: session.require_room()]
)
def test_a_script_that_comes_late_changes_nothing(vm, late):
    guest = vm()
    with tidying(guest) as session, pytest.raises(MachineLost, match="was lost"):
        late(session)
    wait_until_tidy(guest)
    assert guest.shell.run("[ -e /run/too-late ]", check=False).status


def test_a_code_that_comes_late_is_not_tried(vm, tmp_path):
    # By then the client may have struck it off the suspects. A user's own driver stays loaded.
    guest = vm()
    (stored,) = open_scan(tmp_path / "scan", guest.name, [0], 1).trials()
    stored.start()
    guest.shell.run("modprobe smidriver")
    try:
        before = read_status(guest.shell)
        with tidying(guest) as session, pytest.raises(MachineLost, match="was lost"):
            _try(session, stored, 1)
        assert read_status(guest.shell)["generator"] == before["generator"] != "blackbox"
    finally:
        guest.shell.run("rmmod smidriver")
    wait_until_tidy(guest)


def test_a_script_of_an_earlier_session_stays_out_of_the_next(vm):
    guest = vm()
    with open_session(guest, print) as earlier:
        pass
    with open_session(guest, print), pytest.raises(MachineLost):
        a_trial(earlier)
    wait_until_tidy(guest)


def test_tidying_waits_for_a_script_that_is_in(vm):
    guest = vm()
    with open_session(guest, print) as session:
        undo = session.undo_later("touch /run/undone")
        session.held.run(f"{LET_GO}; sleep 2; mkdir -p {session.work}/late && {undo}")
    wait_until_tidy(guest)
    guest.shell.run("rm /run/undone")


def test_a_set_up_that_is_cut_short_is_ended(vm):
    guest = vm()
    with open_session(guest, print) as session:
        session.held.run(session.undo_later(end_processes(session.mark)))
        setup = f"{LET_GO}; while :; do mkdir -p $WORK/tree; sleep 0.1; done"
        session.held.run(setup_script(setup, session.mark), check=False, timeout_s=60)
    wait_until_tidy(guest)


def test_a_script_keeps_its_own_status(vm):
    with open_session(vm(), print) as session:
        assert session.held.run("exit 75", check=False).status == 75
