# SPDX-License-Identifier: MIT
"""What runs outside the measured trials, and what a trial that is cut short leaves behind."""

import pytest
from click.testing import CliRunner

from smiscope.cli import main
from smiscope.run import trial
from smiscope_core.store import Store

COMMAND = 'blocks = 1\n[[workloads]]\nname = "command"\nrun = "rteval -d 12h"\n'


def dry_run(tmp_path, text):
    (tmp_path / "plan.toml").write_text(text)
    words = ["run", str(tmp_path / "plan.toml"), "--dry-run", "--target", "ssh://server"]
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("keys", "count", "time"),
    [
        ('expected = "12h"', "1 trial", "12:00:01"),
        ('expected = "12h"\nwarmup = true', "1 trial and 1 warm-up", "1 day, 0:00:02"),
        ('expected = "2s"', "1 trial and 1 warm-up", "0:00:06"),
        ('expected = "2s"\nwarmup = false', "1 trial", "0:00:03"),
    ],
)
def test_the_estimate_counts_each_pass_of_a_command(tmp_path, keys, count, time):
    assert f"{count}. Expected time for each target: {time}." in dry_run(tmp_path, COMMAND + keys)


def test_the_estimate_counts_the_build_that_warms_up_compile(tmp_path):
    printed = dry_run(tmp_path, 'blocks = 1\n[[workloads]]\nname = "compile"')
    assert "warm-up  compile  1530 s" in printed
    assert "0:51:02" in printed


def test_the_estimate_says_how_much_pauses_lengthen_fixed_work(tmp_path):
    half = '[[conditions]]\nname = "half"\ngenerator = "stall"\nperiod = "2s"\nduration = "1s"'
    printed = dry_run(tmp_path, f'{COMMAND}expected = "1h"\n{half}')
    assert "each target: 2:00:02" in printed
    assert "which makes 3:00:02" in printed
    assert "which makes" not in dry_run(tmp_path, f'[[workloads]]\nname = "idle"\n{half}')


@pytest.mark.full
@pytest.mark.vm
def test_a_command_runs_only_in_its_trials_unless_it_is_short_or_asks(vm, run_plan):
    cases = {
        "unknown": ("", 1),
        "long": ('expected = "12h"', 1),
        "short": ('expected = "2s"', 2),
        "declined": ('expected = "2s"\nwarmup = false', 1),
        "asked": ("warmup = true", 2),
    }
    plan = "blocks = 1\n" + "".join(
        f'[[workloads]]\nname = "command"\nlabel = "{label}"\n{keys}\n'
        f'run = "echo >> $WORK/{label}; wc -l < $WORK/{label}"\n'
        for label, (keys, _) in cases.items()
    )
    trials = Store.open(run_plan(plan, vm())).trials()
    passes = {stored.trial.workload: int(stored.raw.text("stdout.txt")) for stored in trials}
    assert passes == {label: count for label, (_, count) in cases.items()}


@pytest.mark.vm
@pytest.mark.full
def test_a_command_of_unknown_length_is_left_alone_and_meets_a_traces_longest_pause(
    vm, run_plan, tmp_path, monkeypatch
):
    (tmp_path / "t.csv").write_text("start_us,length_us,recorded_us\n500000000,5000,1000000000\n")
    plan = f"""
        blocks = 2
        workloads = [{{ name = "idle", seconds = 1 }}, {{ name = "command", run = "sleep 0.3" }}]
        limits = [{{ workload = "command", metric = "elapsed", max = "5s" }}]
        conditions = [{{ name = "rare", generator = "delay", trace = "{tmp_path}/t.csv" }}]
    """
    quiet_s, run_scripts = [], trial.Testbed.run_scripts

    def noting(self, job, timeout_s, quiet, *rest):
        if job.expected_s is None:
            quiet_s.append(quiet)
        run_scripts(self, job, timeout_s, quiet, *rest)

    monkeypatch.setattr(trial.Testbed, "run_scripts", noting)
    trials = Store.open(run_plan(plan, vm())).trials()
    first, *later = (stored for stored in trials if stored.trial.workload == "command")
    assert (first.trial.condition, first.raw.window().smi_count) == ("rare", 0)
    assert sum(stored.raw.window().smi_count for stored in later) == 1
    assert quiet_s[0] > 1800
    assert quiet_s[-1] < 300


@pytest.mark.vm
def test_a_tool_that_is_cut_short_removes_its_shared_memory(vm, run_plan):
    slow_to_end = "trap 'sleep 0.5; rm /dev/shm/mine; exit' TERM; : > /dev/shm/mine; sleep 99"
    plan = f"""
        blocks = 1
        workloads = [
            {{ name = "cyclictest", seconds = 60, timeout = "2s" }},
            {{ name = "command", run = "{slow_to_end}", timeout = "1s" }},
        ]
    """
    machine = vm()
    trials = Store.open(run_plan(plan, machine)).trials()
    assert all("timed out" in stored.result.error for stored in trials)
    assert machine.shell.run("ls /dev/shm").text == ""
