# SPDX-License-Identifier: MIT
"""The real collector on this machine, where it only spins briefly and reads."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smiscope.detect.collector.script import collector_script
from smiscope.detect.detector import choose_script
from smiscope_core.model import parse_status
from smiscope_core.model.collector import find_recordings
from smiscope_core.model.cpus import format_cpus, parse_cpus
from support.cli import wait_for
from support.collecting import imported

SCRIPT = collector_script()
BRIEFLY = ("--duration", "100ms")


def run(*options, shell="sh", script=SCRIPT, **more):
    argv = [shell, "-s", "--", *options]
    more |= {"input": script, "capture_output": True, "text": True, "timeout": 60}
    return subprocess.run(argv, check=False, **more)


def contents(output):
    (recording,) = find_recordings(output)
    return b"".join(text for text, _ in recording.decompressed()).decode()


def agents_under(process):
    """The agents in the process group that the collector leads."""
    argv = ["pgrep", "-g", str(process.pid), "smiscope-agent"]
    return subprocess.run(argv, capture_output=True, check=False).stdout.split()


def test_it_is_one_small_file_that_mail_does_not_break():
    assert len(SCRIPT.encode()) < 200_000
    assert SCRIPT.isascii()
    assert max(map(len, SCRIPT.splitlines())) < 998


@pytest.mark.parametrize("shell", ["dash", "bash"])
@pytest.mark.parametrize("mode", [(), ("--passive", "--sample=2ms")])
def test_it_measures_and_leaves_no_file(tmp_path, shell, mode):
    (scratch := tmp_path / "scratch").mkdir()
    place = {"cwd": scratch, "env": os.environ | {"TMPDIR": str(scratch), "HOME": str(scratch)}}
    done = run(*BRIEFLY, "--name", "n1", *mode, shell=shell, **place)
    assert done.returncode == 0, done.stderr
    assert not list(scratch.iterdir())
    assert "\nSMIs: " in done.stderr
    assert "\nLongest SMI: " in done.stderr
    words = [line for line in done.stdout.splitlines() if not line.startswith("# ")]
    assert all(len(word) <= 76 and not set(word) & set(" =") for word in words)
    found = imported(done.stdout, tmp_path / "run")
    assert (found["target"], found["method"]) == ("n1", "sampler" if mode else "spinner")
    assert found["elapsed_s"] >= 0.099
    assert not {"output-cut-short", "collector-stopped"} & set(found["warning_codes"])


def test_decode_shows_all_that_is_sent(tmp_path):
    output = run(*BRIEFLY).stdout
    (script := tmp_path / "collect.sh").write_text(SCRIPT)
    shown = subprocess.check_output(["sh", script, "--decode"], input=output, text=True)
    assert shown == contents(output)


def test_no_secret_of_the_kernels_command_line_leaves(tmp_path):
    (cmdline := tmp_path / "cmdline").write_text(
        'root=UUID=1 isolcpus=2-3 rd.iscsi.password=hunter2 a="b idle=hunter3" hunter4 '
        "intel-idle.max_cstate=1 ip=10.1.2.3 nohz_full=2 -- idle=hunter5\n"
    )
    output = run(*BRIEFLY, script=SCRIPT.replace("/proc/cmdline", str(cmdline))).stdout
    sent = contents(output)
    assert parse_status(sent)["cmdline"] == "isolcpus=2-3 intel-idle.max_cstate=1 nohz_full=2"
    assert "hunter" not in sent + output


@pytest.mark.parametrize(
    ("options", "status", "said"),
    [
        ("--duration 60", 2, "with a unit"),
        ("--duration=99d", 2, "from 100ms to"),
        ("--duration", 2, "needs a value"),
        ("--threshold 1e9ns", 2, "with a unit"),
        ("--sample 1ms", 2, "period of --passive"),
        ("--cpus 3-1", 2, "such as 2,4-7"),
        ("--cpus $(id)", 2, "such as 2,4-7"),
        ("--name a;b", 2, "only letters"),
        ("--limit 1ms", 2, "no option '--limit'"),
        ("--cpus 8000", 1, "not online"),
    ],
)
def test_bad_options_measure_nothing(options, status, said):
    done = run(*options.split())
    assert (done.returncode, done.stdout) == (status, "")
    assert said in done.stderr


@pytest.mark.parametrize("written", ["0.1s", "100 MS", ".1s", "100000us"])
def test_times_are_read_as_smiscope_reads_them(written):
    sent = parse_status(contents(run("--duration", written).stdout))
    assert sent["collector_duration_ns"] == "100000000"


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_a_damaged_file_does_not_run(shell):
    for script in (SCRIPT[:-3], SCRIPT[: len(SCRIPT) // 2], SCRIPT.replace("\n", "\r\n")):
        done = run(*BRIEFLY, shell=shell, script=script)
        assert (done.returncode, done.stdout) == (2, "")
    assert "Windows line ends" in done.stderr


def test_a_full_disk_is_an_error():
    with Path("/dev/full").open("w") as full:
        argv = ["sh", "-s", "--", *BRIEFLY]
        assert subprocess.run(argv, input=SCRIPT, text=True, stdout=full, check=False).returncode


@pytest.mark.parametrize(
    ("number", "kill"),
    [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGKILL, os.kill)],
)
@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_a_signal_ends_it_with_what_it_has_and_no_pass(tmp_path, shell, number, kill):
    (script := tmp_path / "collect.sh").write_text(SCRIPT)
    argv = ["env", "--default-signal=INT", shell, script, "--duration=50s"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        wait_for(lambda: len(agents_under(process)) > 1, within_s=30)
        kill(process.pid, number)
        output = process.communicate(timeout=30)[0]
    found = imported(output, tmp_path / "run")
    assert found["elapsed_s"] < 30
    assert found["verdict"] != "pass"
    assert "collector-stopped" in found["warning_codes"]


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_killing_the_agent_ends_it_with_an_error(tmp_path, shell):
    (script := tmp_path / "collect.sh").write_text(SCRIPT)
    argv = [shell, script, "--duration=50s"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        wait_for(lambda: len(agents_under(process)) > 1, within_s=30)
        for pid in agents_under(process):
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGTERM)
        output = process.communicate(timeout=30)[0]
    assert process.returncode == 1
    assert "failed" in imported(output, tmp_path / "run")["error"]


CPUS = st.sets(st.integers(0, 11))


@settings(max_examples=60)
@given(CPUS.filter(bool), CPUS, CPUS, st.data())
def test_the_choice_of_cpus(online, isolated, taken, data):
    asked = data.draw(st.sets(st.sampled_from(sorted(online))))
    lists = [format_cpus(cpus) for cpus in (online, isolated, taken, asked)]

    def choose(mode):
        argv = ["sh", "-c", f'{choose_script()}choose_options "$@"', "sh", mode, *lists, "60"]
        said = parse_status(
            subprocess.run(argv, capture_output=True, text=True, check=False).stdout
        )
        return [parse_cpus(said[key]) if key in said else set() for key in ("cpus", "left_out")]

    assert choose("sample")[0] == (asked or online) - taken - isolated
    free, (chosen, left_out) = online - taken, choose("spin")
    if asked & free:
        assert (chosen, left_out) == (asked & free, asked & taken)
    elif free:
        allowed = free & os.sched_getaffinity(0) or free
        assert len(chosen) == 1
        assert chosen <= (allowed - isolated or allowed)
        assert left_out == asked
    else:
        assert not chosen
