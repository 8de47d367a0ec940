# SPDX-License-Identifier: MIT
"""Every workload, for real, under real SMIs."""

import json
import math
import statistics

import pytest

from smiscope_analysis import load
from smiscope_workloads import WORKLOADS
from smiscope_workloads.base import Output
from smiscope_workloads.shell import between_lines

LONG = {"name": "long", "generator": "delay", "period": "1s", "duration": "100ms"}
LEFT_BEHIND = """
ss -Hltnu; cut -d ' ' -f 1 /proc/modules | sort; cat /proc/mounts; ls -A /var/tmp
pgrep -l 'lat_|nginx|netserver' || true
"""

BRIEF = {"seconds": 1}
CASES = [
    ("openssl", BRIEF, "throughput", "B/s"),
    ("idle", BRIEF, "elapsed", "s"),
    ("compute", BRIEF | {"test": "memory", "workers": "all"}, "rate", "op/s"),
    ("compute", BRIEF | {"test": "float"}, "rate", "op/s"),
    ("netperf", BRIEF | {"test": "udp_stream", "message_bytes": 256}, "throughput", "bit/s"),
    ("netperf", BRIEF | {"test": "tcp_rr"}, "transaction_rate", "op/s"),
    ("netperf", BRIEF | {"test": "udp_rr"}, "transaction_rate", "op/s"),
    ("http", BRIEF, "requests", "op/s"),
    ("fio", BRIEF | {"file": "/usr/bin/openssl"}, "read_bandwidth", "B/s"),
    ("lmbench", {"test": "pipe"}, "pipe_bandwidth", "B/s"),
    ("lmbench", {"test": "udp"}, "udp_latency", "us"),
    ("lmbench", {"test": "exec"}, "process_fork_execve", "us"),
    ("mpi", BRIEF | {"test": "alltoall"}, "rate", "op/s"),
]
QUICK = {"openssl", "idle", "compute", "fio"}


def plan(workloads, conditions=(), blocks=1):
    tables = [("workloads", table) for table in workloads]
    tables += [("conditions", table) for table in conditions]
    return f"blocks = {blocks}\n" + "".join(
        f"[[{kind}]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        for kind, table in tables
    )


def trials_of(folder, all_ok=True):
    """The metrics by workload and condition, of a run of one block."""
    run, found = load(folder), {}
    if all_ok:
        assert [result.error for _, result in run.outcomes if result.error] == []
    for stored in run.finished:
        raw, table = stored.raw, run.workload_table(stored.trial.workload)
        elapsed_s = raw.window().elapsed_ns / 1e9
        output = Output(raw.text("stdout.txt"), raw.text("stderr.txt"), elapsed_s, raw.text)
        metrics = WORKLOADS[table["name"]].model_validate(table).parse(output).metrics
        found[stored.trial.workload, stored.trial.condition] = {m.name: m for m in metrics}
    return found


def test_no_workload_goes_untested():
    tested_apart = {"audio", "command", "compile", "control", "cyclictest", "frames", "gaps"}
    assert WORKLOADS.keys() <= {case[0] for case in CASES} | tested_apart


@pytest.mark.vm
@pytest.mark.parametrize("quick", [True, pytest.param(False, marks=pytest.mark.full)])
def test_each_workload_yields_its_metric_and_leaves_nothing(vm, run_plan, quick):
    machine = vm()
    cases = [case for case in CASES if (case[0] in QUICK) == quick]
    before = machine.shell.run(LEFT_BEHIND).text
    tables = [{"name": case[0], "label": str(n)} | case[1] for n, case in enumerate(cases)]
    trials = trials_of(run_plan(plan(tables), machine))
    for number, (name, _, metric, unit) in enumerate(cases):
        main = next(iter(trials[str(number), "baseline"].values()))
        assert (name, main.name, main.unit) == (name, metric, unit)
        assert 0 < main.value < math.inf
        declared = WORKLOADS[name].model_validate(tables[number]).units()
        assert declared == {m.name: m.unit for m in trials[str(number), "baseline"].values()}
    assert machine.shell.run(LEFT_BEHIND).text == before


@pytest.mark.vm
def test_the_window_does_not_wait_for_a_busy_tool(vm):
    """The tool works on after each of its lines, on the one CPU that the window's ends need."""
    work = "$n = 0; $n++ while $n < 20_000;"
    tool = f"perl -e '{work} warn qq(go\\n); {work} warn qq(stop\\n); {work}'"
    printed = vm().shell.run(f"""
        now() {{ while read -r now _ ns _; do [ "$now" != now ] || break; done </proc/timer_list; }}
        window_begin() {{ now; began=$ns; }}
        window_end() {{ now; echo $((ns - began)) >&3; }}
        sync
        for _ in $(seq 20); do {between_lines(tool, "go", "stop")}; done""")
    windows_ns = [int(word) for word in printed.text.split()]
    assert len(windows_ns) == 20
    assert max(windows_ns) - min(windows_ns) < 500_000


@pytest.mark.vm
def test_a_trial_inherits_no_unwritten_data(vm, run_plan):
    dirty = "grep Dirty /proc/meminfo; head -c 8M /dev/zero > $(mktemp -p $WORK)"
    number = {"pattern": "Dirty: *([0-9]+)", "unit": "count", "better": "lower"}
    trials = trials_of(run_plan(plan([{"name": "command", "run": dirty} | number]), vm()))
    assert trials["command", "baseline"]["value"].value < 1024  # kB


@pytest.mark.vm
@pytest.mark.full
def test_long_smis_cost_a_tenth(vm, run_plan):
    before = vm().shell.run(LEFT_BEHIND).text
    tables = [{"name": name} for name in ("compute", "compile", "frames", "fio")]
    # TCP's throughput differs by 0.8% from trial to trial: too much to judge by one pair.
    streams = [f"stream{number}" for number in range(4)]
    tables += [{"name": "netperf", "label": label} for label in streams]
    trials = trials_of(run_plan(plan(tables, [LONG]), vm()))

    def ratio(workload, metric):
        return trials[workload, "long"][metric].value / trials[workload, "baseline"][metric].value

    speeds = [
        ratio("compute", "rate"),
        statistics.mean(ratio(label, "throughput") for label in streams),
        1 / ratio("compile", "elapsed"),
        ratio("fio", "read_bandwidth"),
    ]
    assert speeds == pytest.approx([0.9] * 4, abs=0.03)
    assert trials["frames", "long"]["time_below_30fps"].value == pytest.approx(10, abs=2)
    assert trials["frames", "baseline"]["time_below_30fps"].value == 0
    assert vm().shell.run(LEFT_BEHIND).text == before


@pytest.mark.vm
@pytest.mark.full
def test_audio_suffers_and_its_driver_is_unloaded(vm, run_plan):
    before = vm().shell.run(LEFT_BEHIND).text
    trials = trials_of(run_plan(plan([{"name": "audio", "seconds": 2}], [LONG]), vm()))
    quiet, paused = trials["audio", "baseline"], trials["audio", "long"]
    assert (quiet["underruns"].value, quiet["stopped"].value) == (0, 0)
    assert paused["elapsed"].value > quiet["elapsed"].value + 0.1
    assert vm().shell.run(LEFT_BEHIND).text == before


@pytest.mark.full
@pytest.mark.vm
def test_a_failure_is_reported_and_costs_no_other_trial(vm, run_plan):
    awkward = 'it\'s "a b" $(touch /tmp/hacked)'
    failing = {
        "/opt/absent/nbench": {"name": "compute", "test": "nbench", "folder": "/opt/absent"},
        "no luck": {"name": "command", "run": "echo no luck >&2; exit 3"},
        "timed out": {"name": "command", "run": "sleep 1000", "timeout": "1s"},
        "raw_device = true": {"name": "fio", "file": "/dev/vda"},
    }
    tables = [table | {"label": said} for said, table in failing.items()]
    number = {"pattern": "got (.*)", "unit": "count", "better": "higher"}
    tables.append({"name": "command", "label": awkward, "run": "echo got 42"} | number)
    folder = run_plan(plan(tables, [LONG | {"name": awkward}]), vm())
    for stored, result in load(folder).outcomes:
        if stored.trial.workload != awkward:
            assert result.status == "failed"
            assert stored.trial.workload in result.error
    trials = trials_of(folder, all_ok=False)
    assert {key: metrics["value"].value for key, metrics in trials.items()} == {
        (awkward, "baseline"): 42,
        (awkward, awkward): 42,
    }
    assert vm().shell.run("test -e /tmp/hacked", check=False).status == 1
