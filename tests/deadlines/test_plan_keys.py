# SPDX-License-Identifier: MIT
"""Limits, `share` and the user's files in a plan."""

import io
import tarfile

import pytest

from smiscope.plan import read_plan
from smiscope.plan.reading import check_plan
from smiscope_core.model import MS, SmiscopeError

WORKLOADS = 'workloads = [{ name = "control" }, { name = "openssl" }, { name = "gaps" }]\n'


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "plan.toml").write_text(text)
        return read_plan(str(tmp_path / "plan.toml"))[0]

    return read


def test_a_limit_goes_to_each_workload_that_has_its_metric(read):
    plan = read(
        f'probes = ["ticks"]\n{WORKLOADS}'
        'limits = [{ Metric = "Latency_P99", max = "5 MS" },'
        '{ metric = "tick_gap_max", max = "1s" }]'
    )
    assert [(limit.workload, limit.metric) for limit in plan.limits] == [
        ("control", "latency_p99"),
        *((name, "tick_gap_max") for name in ("control", "openssl", "gaps")),
    ]
    assert plan.limits[0].figures("us") == {"max": 5000}
    assert check_plan("plan", plan.resolved(), "the run") == plan


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('metric = "latency_p98"\nmax = "1ms"', r'line 2.*no workload has .*"latency_p98".*p99'),
        ('workload = "openssl"\nmetric = "gap_max"\nmax = "1ms"', "openssl does not have"),
        ('workload = "contrl"\nmetric = "gap_max"\nmax = "1ms"', "no workload is labelled"),
        ('metric = "gap_max"\nmax = 5', "unit"),
        ('metric = "deadline_misses"\nmax = "5ms"', "bare number"),
        ('metric = "deadline_misses"\nmax = nan', "bare number"),
        ('metric = "gap_max"', "needs max or min"),
        ('metric = "throughput"\nmin = 2\nmax = 1', "min is above max"),
    ],
)
def test_a_faulty_limit_is_refused(read, table, said):
    with pytest.raises(SmiscopeError, match=said):
        read(f"{WORKLOADS}[[limits]]\n{table}")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('name = "http"\ndeadline = "1ms"', "rate = 200"),
        ('name = "fio"\ndeadline = "1ms"', r"\[\[limits\]\]"),
        ('name = "control"\nwork = "950us"', "starve"),
        ('name = "control"\nwork = "500us"\ndeadline = "400us"', "whole deadline"),
        ('name = "command"\nrun = "x"\ndeadline = "1ms"', "samples ="),
        ('name = "command"\nrun = "x"\nsamples = "/tmp/x"', "write the samples there"),
        ('name = "command"\nrun = "x"\nfiles = ["absent.sh"]', "absent.sh: No such file"),
    ],
)
def test_faulty_keys_are_refused(read, keys, said):
    with pytest.raises(SmiscopeError, match=said):
        read(f"[[workloads]]\n{keys}")


def test_a_sweep_at_one_share(read):
    table = f'{WORKLOADS}[[conditions]]\nname = "it"\ngenerator = "delay"\n'
    plan = read(f'{table}duration = ["1ms", "20ms"]\nshare = "2 %"')
    assert [(c.name, c.load.period_ns) for c in plan.conditions] == [
        ("it 1ms", 50 * MS),
        ("it 20ms", 1000 * MS),
    ]
    (rests,) = read(f'{table}duration = "1ms"\nshare = "25%"\ntiming = "gap"').conditions
    assert rests.load.period == 3 * MS
    for keys, said in (("share = 0.02", '"2%"'), ('share = "2%"\nperiod = "1s"', "remove one")):
        with pytest.raises(SmiscopeError, match=said):
            read(f'{table}duration = "1ms"\n{keys}')


def test_files_are_found_beside_the_plan_and_keep_their_modes(read, tmp_path):
    (tmp_path / "data/empty").mkdir(parents=True)
    (tmp_path / "my loop").write_text("true")
    (tmp_path / "my loop").chmod(0o750)
    text = '[[workloads]]\nname = "command"\nrun = "x"\nfiles = ["my loop", "data/"]'
    plan = read(text)
    with tarfile.open(fileobj=io.BytesIO(plan.user_files["command"])) as tar:
        assert tar.getnames() == ["my loop", "data", "data/empty"]
        assert tar.getmember("my loop").mode == 0o750
    assert read(text).files_sha256 == plan.files_sha256
    (tmp_path / "my loop").write_text("false")
    assert read(text).files_sha256 != plan.files_sha256
