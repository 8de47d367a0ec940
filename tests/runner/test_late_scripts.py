# SPDX-License-Identifier: MIT
"""Scripts that reach a machine while it cleans up, as after a hang or over a slow link."""

from contextlib import ExitStack, contextmanager, nullcontext, suppress

import pytest

from smiscope.monitor.watcher import Account, Monitor
from smiscope.probes._systemtap import staprun_command
from smiscope.probes.ticks import prepare_ftrace
from smiscope.run.script import END_TRIAL, Steps, setup_script, trial_script
from smiscope.scan.scan import _try, open_scan
from smiscope.session import Permits, open_session
from smiscope.session.driver import load_driver, read_status
from smiscope.session.lock import WORK, end_processes
from smiscope.targets import Shell, parse_targets
from smiscope_core.model import MachineLost, Periodic
from support.detections import detect_on
from support.servers import wait_until_tidy

pytestmark = pytest.mark.vm

LET_GO = "read -r _ holder < /run/smiscope.lock; kill $holder"
LOAD = "generator=stall period=100ms duration=1ms"


@contextmanager
def in_last_undo_step(guest):
    """Makes the machine clean up, and keeps it in its last undo step until the block ends."""
    guest.shell.run(
        f"""rm -f /run/cleaning /run/go-on; mkfifo /run/cleaning /run/go-on
        echo 'echo > /run/cleaning; cat /run/go-on' > {WORK}/undo/000000
        {LET_GO}; cat /run/cleaning""",
        timeout_s=60,
    )
    try:
        yield
    finally:
        guest.shell.run("echo > /run/go-on", timeout_s=60)


@contextmanager
def cleaning_up(guest):
    with open_session(guest, print) as session:
        steps = (end_processes(session.mark), END_TRIAL)
        session.shell.run(" && ".join(map(session.undo_later, steps)))
        with in_last_undo_step(guest):
            yield session


@contextmanager
def delaying(guest, text):
    """Holds back the first script that has `text` in it until the machine has undone everything."""
    delayed = []

    def late(spawn):
        def spawn_late(shell, script, *args, **kwargs):
            if text in script and not delayed:
                delayed.append(script)
                stack.enter_context(in_last_undo_step(guest))
            return spawn(shell, script, *args, **kwargs)

        return spawn_late

    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        for name in ("spawn", "spawn_private"):
            patch.setattr(Shell, name, late(getattr(Shell, name)))
        yield
    assert delayed


@pytest.fixture
def preloaded(vm):
    """Is a machine whose owner has loaded the module, so that the cleanup does not unload it."""
    vm().shell.run("modprobe smidriver")
    yield vm()
    vm().shell.run("rmmod smidriver")
    wait_until_tidy(vm())


def a_trial(session):
    session.shell.run(trial_script(Steps("touch /run/too-late", 60), session.mark))


@pytest.mark.parametrize(
    "late", [a_trial, load_driver, prepare_ftrace, lambda session: session.require_room()]
)
def test_a_script_that_comes_late_changes_nothing(vm, late):
    guest = vm()
    with cleaning_up(guest) as session, pytest.raises(MachineLost, match="was lost"):
        late(session)
    wait_until_tidy(guest)
    assert guest.shell.run("[ -e /run/too-late ]", check=False).status


def test_a_code_that_comes_late_is_not_tried(preloaded, tmp_path):
    # By then the client may have struck it off the suspects.
    (stored,) = open_scan(tmp_path / "scan", preloaded.name, [0], 1).trials()
    stored.start()
    before = read_status(preloaded.shell)
    with cleaning_up(preloaded) as session, pytest.raises(MachineLost, match="was lost"):
        _try(session, stored, 1)
    assert read_status(preloaded.shell)["generator"] == before["generator"] != "blackbox"


def monitor(guest, tmp_path, monkeypatch):
    monkeypatch.setattr("smiscope.monitor.watcher.connect", lambda *_: nullcontext(guest))
    load, permits = Periodic.from_args(LOAD), Permits(lambda *_: None)
    watcher = Monitor({guest.name: Account()}, 1, print, inject=load, permits=permits)
    watcher.stop.set()
    watcher.watch(*parse_targets([guest.name]))


def detect(guest, tmp_path, monkeypatch):
    detect_on(guest, tmp_path, "100ms", LOAD)


@pytest.mark.parametrize("command", [monitor, detect])
def test_an_injection_that_comes_late_is_not_started(preloaded, tmp_path, monkeypatch, command):
    with delaying(preloaded, "generator=stall"), suppress(MachineLost):
        command(preloaded, tmp_path, monkeypatch)
    status = read_status(preloaded.shell)
    assert (status["state"], status["fired"]) == ("stopped", "0")
    assert status["generator"] != "stall"


def test_a_systemtap_module_that_comes_late_is_not_loaded(preloaded):
    loads = "dmesg | grep smiscope_ticks"
    before = preloaded.shell.run(loads, check=False).text
    with (
        open_session(preloaded, print) as session,
        delaying(preloaded, "-c true"),
        pytest.raises(MachineLost, match="was lost"),
    ):
        staprun_command(session, "ticks", "ticks.bin")
    assert preloaded.shell.run(loads, check=False).text == before


@pytest.mark.parametrize("without_module", [False, True])
def test_a_measurement_does_not_hold_up_the_cleanup(preloaded, tmp_path, without_module):
    statuses = []

    def try_the_lock(so_far, stop):
        if so_far.elapsed_ns and not statuses:
            statuses.append(preloaded.shell.run("flock -n /run/smiscope.pass-* true", check=False))
            stop.set()

    detect_on(
        preloaded, tmp_path, "1h", LOAD, try_the_lock, causes=True, without_module=without_module
    )
    assert [done.status for done in statuses] == [0]


def test_a_script_of_an_earlier_session_stays_out_of_the_next(vm):
    guest = vm()
    with open_session(guest, print) as earlier:
        pass
    with open_session(guest, print), pytest.raises(MachineLost):
        a_trial(earlier)
    wait_until_tidy(guest)


def test_the_cleanup_waits_for_a_script_that_is_in(vm):
    guest = vm()
    with open_session(guest, print) as session:
        undo = session.undo_later("touch /run/undone")
        # /proc/locks marks a process that waits for a lock with an arrow.
        until_it_waits = "until grep -q -e '-> FLOCK' /proc/locks; do sleep 0.05; done"
        script = f"{LET_GO}; {until_it_waits}; mkdir -p {session.work}/late && {undo}"
        session.shell.run(script, timeout_s=60)
    wait_until_tidy(guest)
    guest.shell.run("rm /run/undone")


def test_a_set_up_that_is_cut_short_is_ended(vm):
    guest = vm()
    with open_session(guest, print) as session:
        session.shell.run(session.undo_later(end_processes(session.mark)))
        setup = f"{LET_GO}; while :; do mkdir -p $WORK/tree; sleep 0.1; done"
        session.shell.run(setup_script(setup, session.mark), check=False, timeout_s=60)
    wait_until_tidy(guest)


def test_a_script_keeps_its_own_status(vm):
    with open_session(vm(), print) as session:
        assert session.shell.run("exit 75", check=False).status == 75
