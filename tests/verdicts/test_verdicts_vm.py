# SPDX-License-Identifier: MIT
"""Passes that must be given and must not be, and what is left behind, on the real machine."""

import pytest

import smiscope_analysis as sa
from smiscope.session import open_session
from smiscope.session.driver import read_status
from smiscope.session.during import MAX_OUTPUT_BYTES, run_during_script
from smiscope.session.lock import WORK
from smiscope.targets.shell import NeedsRoot, terminating
from smiscope_core.store import Store
from support.cli import wait_for
from support.detections import detect_on
from support.truths import CYCLICTEST, plan

pytestmark = pytest.mark.vm
ESCAPING = "setsid sleep 701 > /dev/null 2>&1 & sleep 700 & timeout 702 sleep 703"


def sleepers(guest):
    return guest.shell.run("pgrep -f '^(timeout|sleep) 70[0-9]'", check=False).text.split()


@pytest.mark.parametrize(
    ("without_module", "with_smis"),
    [
        (False, False),
        (False, True),
        (True, False),
        pytest.param(True, True, marks=pytest.mark.full),
    ],
    ids=["module", "module with SMIs", "spinner", "spinner with SMIs"],
)
def test_a_healthy_machine_passes(vm, tmp_path, without_module, with_smis):
    inject = "generator=chipset period=16ms duration=40us" if with_smis else None
    duration = "3500ms" if inject else "1s"  # The reader takes the CPU after three seconds.
    found, _ = detect_on(vm(), tmp_path, duration, inject, without_module=without_module)
    assert found["verdict"] == "pass", found["reason"]


def test_the_spinner_times_long_smis_that_a_context_switch_follows(vm, tmp_path):
    rows = "".join(f"{200_000 + 900_000 * n},700000,9000000\n" for n in range(3))
    (tmp_path / "long.csv").write_text(f"start_us,length_us,recorded_us\n{rows}")
    inject = f"generator=delay trace={tmp_path}/long.csv"
    # Its timer falls due in every SMI, so this task always runs next.
    waker = "while :; do sleep 0.3; done"
    found, gaps = detect_on(vm(), tmp_path, "2800ms", inject, without_module=True, during=waker)
    lengths_ms = gaps["length_ns"][gaps["label"] == "smi"] / 1e6
    assert list(lengths_ms) == pytest.approx([700] * 3, abs=1)
    assert found["smm_fraction"] == pytest.approx(2.1 / found["elapsed_s"], rel=0.01)
    assert found["verdict"] == "fail"


@pytest.mark.parametrize("count_only", [False, True])
def test_a_stuck_counter_is_caught_by_injected_smis(vm, tmp_path, count_only):
    root = vm().shell
    root.run(
        "modprobe msr; head -c 4096 /dev/zero | tr '\\0' '\\1' > /run/stuck\n"
        "mount --bind /run/stuck /dev/cpu/0/msr"
    )
    asked = {"count_only": True, "max_rate": 5} if count_only else {"without_module": True}
    try:
        found, _ = detect_on(
            vm(), tmp_path, "1s", "generator=delay period=100ms duration=5ms", **asked
        )
    finally:
        root.run("umount /dev/cpu/0/msr; rm /run/stuck")
    assert (found["smi_count"], found["verdict"]) == (None, None)
    assert "cannot be trusted" in found["no_count"]


def test_a_detector_that_was_stopped_gives_no_pass(vm, tmp_path):
    found, _ = detect_on(vm(), tmp_path, "40s", during="echo stop > /proc/smidriver/detector")
    assert (found["verdict"], "of 40 s" in found["reason"]) == (None, True)


def test_every_process_of_during_ends_and_the_end_of_its_output_is_kept(vm, tmp_path):
    last_words = "trap 'echo last words; exit' TERM"
    during = f"{last_words}; head -c 3M /dev/zero; echo; {ESCAPING} & wait"
    found, _ = detect_on(vm(), tmp_path, "2s", during=during)
    output = Store.open(tmp_path / "run").trials()[0].raw.path("during.txt").read_bytes()
    assert (sleepers(vm()), found["verdict"]) == ([], "pass")
    assert (len(output), b"last words\n" in output[-100:]) == (MAX_OUTPUT_BYTES, True)


def test_a_mistyped_command_gives_no_pass(vm, tmp_path):
    found, _ = detect_on(vm(), tmp_path, "1s", during="stres-ng --cpu 0")
    assert (found["verdict"], "not found" in found["error"]) == (None, True)


def test_the_command_of_rimm_check_ends_when_the_client_goes(vm):
    guest = vm()
    with open_session(guest, print) as session:
        process = session.shell.spawn_private(run_during_script(session, ESCAPING))
        with process, terminating(process):
            wait_for(lambda: len(sleepers(guest)) == 4, within_s=120)
    assert sleepers(guest) == []


def test_other_users_see_neither_the_work_folder_nor_a_plans_commands(vm, run_plan):
    as_nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups"
    look = f"{as_nobody} ls {WORK}; {as_nobody} ps -eww -o args"
    text = f'blocks = 1\n[[workloads]]\nname = "command"\nrun = "TOKEN=hunter22 true; {look}"\n'
    raw = Store.open(run_plan(text, vm())).trials()[0].raw
    assert "Permission denied" in raw.text("stderr.txt")
    assert "job.sh" in raw.text("stdout.txt")
    assert "hunter22" not in raw.text("stdout.txt")


def test_cyclictest_counts_the_wakeups_of_a_frozen_machine(vm, run_plan):
    frozen = 'period = "1s"\nduration = "200ms"\nphase = "500ms"'
    text = plan(CYCLICTEST + 'deadline = "200us"', ("latency_p99", "300us"), load=frozen, blocks=1)
    run = sa.load(run_plan(text.replace("seed = 1", 'probes = ["ticks"]'), vm()))
    checks = sa.limits(run).set_index(["condition", "metric"])
    assert list(checks.verdict) == ["pass", "pass", "fail", "fail"]
    rows = sa.trials(run).query("condition == 'it'").set_index("metric")
    assert rows.value["deadline_miss_rate"] == pytest.approx(20, abs=1)
    assert rows.value["latency_p99"] == pytest.approx(190_000, rel=0.01)
    assert not any(stored.raw.has("ticks-systemtap.txt") for stored in run.finished)
    assert {stored.raw.timer_hangs() for stored in run.finished} == {0}


@pytest.mark.parametrize(
    ("inject", "verdict"), [(None, "pass"), ("generator=delay period=100ms duration=20us", None)]
)
def test_a_measurement_outlives_a_later_failure(vm, tmp_path, monkeypatch, inject, verdict):
    """Only a load needs the driver's status, as the proof that it was delivered."""
    measured = []

    def status_until_measured(shell):
        if measured:
            raise NeedsRoot("The password has expired.")
        return read_status(shell)

    monkeypatch.setattr("smiscope.session.driver.read_status", status_until_measured)
    found, _ = detect_on(vm(), tmp_path, "1s", inject, lambda *_: measured.append(True))
    assert (found["verdict"], found["error"]) == (verdict, None)
    assert any("The password has expired." in text for text in found["warnings"])
