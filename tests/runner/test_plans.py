# SPDX-License-Identifier: MIT
import json
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from smiscope.cli import main
from smiscope.plan import builtin_plans, make_schedule, read_plan
from smiscope.plan.reading import check_plan
from smiscope.plan.schedule import load_for
from smiscope.probes import PROBES
from smiscope_core.model import MS, SECOND, SmiscopeError, format_time, parse_time
from smiscope_core.model.cpus import format_cpus, parse_cpus

PLAN = """\
blocks = 2
probes = ["ticks"]

[[workloads]]
name = "openssl"
seconds = 2

[[conditions]]
name = "long"
generator = "delay"
period = "1s"
duration = "100ms"
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "plan.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_plan(str(path))[0]

    return read


@given(st.integers(0, 10**16))
def test_a_time_survives_being_written(time_ns):
    assert parse_time(format_time(time_ns)) == time_ns


@pytest.mark.parametrize(
    ("text", "time_ns"),
    [("1.43ms", 1_430_000), ("150 US", 150_000), ("150µs", 150_000), ("2min", 120 * SECOND)],
)
def test_times(text, time_ns):
    assert parse_time(text) == time_ns


@pytest.mark.parametrize("text", ["", "5", "-1s", "1,5ms", "1e3s", "nan s", "1 week", "400d"])
def test_bad_times_say_what_to_write(text):
    with pytest.raises(ValueError, match=r"write|use"):
        parse_time(text)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace(" = ", "\t=  "),
        lambda text: text.upper().replace("LONG", "long"),
        lambda text: "[me@host ~]$ cat plan.toml\n" + text,
        lambda text: "My plan\n-------\n" + text,
    ],
)
def test_a_plan_as_people_save_it(read, retype):
    assert read(retype(PLAN)) == read(PLAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("duration", "duraton", r'line 8, \[\[conditions\]\] 1 \(long\).*did you mean "duration"'),
        ('"100ms"', "100", r'line 8.*duration: 100 has no unit; write "100us"'),
        ('"100ms"', "100ms", r'(?s)line 12.*in quotes: "100ms"'),
        ('"100ms"', '"2s"', r"line 8.*duration \(2s\).*period \(1s\); shorten the duration"),
        ('"100ms"', '"100ms"\nburst = 10', r"the burst .* shorten"),
        ('"100ms"', "[]", "list is empty"),
        ('"100ms"', '"100ms"\nblocks = 1', "move it above"),
        ('"1s"', '"50us"', "10,000 SMIs a second"),
        ('"delay"', '"chipset"', "one of 1.5ms, 16ms"),
        ('"delay"', '"blackbox"', "remove duration"),
        ('"long"', '"Baseline"', "always there"),
        ('"openssl"', '"opensll"', r'line 4.*did you mean "openssl"'),
        ('"ticks"', '"tick"', 'did you mean "ticks"'),
        ("blocks = 2", "blocks = 0", "blocks: should be greater"),
        ("blocks = 2", "blocks 2", "not TOML"),
        ("seconds = 2", 'seconds = 2\n[[workloads]]\nname = "openssl"', "its own label"),
    ],
)
def test_a_bad_plan_is_refused_with_place_and_fix(read, old, new, message):
    with pytest.raises(SmiscopeError, match=message):
        read(PLAN.replace(old, new))


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", '"workloads" is missing'), (PLAN.encode("utf-16"), "UTF-8"), (b"#" * 2**21, "1 MB")],
    ids=["empty", "utf-16", "huge"],
)
def test_files_that_are_no_plan(read, content, message):
    with pytest.raises(SmiscopeError, match=message):
        read(content)


@given(st.data())
def test_any_value_gives_a_plan_or_a_message(data):
    scalar = st.one_of(st.text(max_size=6), st.integers(), st.floats(), st.booleans())
    value = data.draw(st.one_of(scalar, st.lists(scalar, max_size=2), st.just({})))
    condition = {"name": "a", "generator": "delay", "period": "1s", "duration": "1ms"}
    key = data.draw(st.sampled_from([*condition, "burst", "code", "timing", "on", "phases"]))
    fields = {"workloads": [{"name": "idle"}], "conditions": [condition | {key: value}]}
    try:
        outcome = f"{check_plan('plan', fields, 'plan').conditions}"
    except SmiscopeError as error:
        outcome = str(error)
    assert outcome.startswith(("(Condition(", "plan is not a valid plan:\n  [[conditions]] 1"))


def test_lists_sweep(read):
    plan = read(PLAN.replace('"1s"', '["1s", "2s"]').replace('"100ms"', '["5ms", "9ms"]'))
    assert [(c.name, c.load.duration, c.load.period) for c in plan.conditions] == [
        ("long 5ms every 1s", 5 * MS, SECOND),
        ("long 5ms every 2s", 5 * MS, 2 * SECOND),
        ("long 9ms every 1s", 9 * MS, SECOND),
        ("long 9ms every 2s", 9 * MS, 2 * SECOND),
    ]


@pytest.mark.parametrize("name", builtin_plans())
def test_built_in_plans_survive_being_stored(name):
    plan, notices = read_plan(name)
    assert not notices
    assert check_plan(name, plan.resolved(), name) == plan


@given(st.integers(0, 2**32 - 1))
def test_each_block_has_every_condition_once(seed):
    plan, _ = read_plan("quick")
    schedule = make_schedule(plan, ["a", "b"], seed)
    assert schedule == make_schedule(plan, ["a", "b"], seed)
    assert [trial.index for trial in schedule] == list(range(1, 25))
    assert set(Counter((t.target, t.block, t.condition) for t in schedule).values()) == {1}


def test_a_condition_can_be_for_some_workloads(read):
    two = f'{PLAN}workloads = ["rest"]\n[[workloads]]\nname = "idle"\nlabel = "rest"\n'
    plan = read(two)
    loaded = {t.workload for t in make_schedule(plan, ["a"], 1) if t.condition != "baseline"}
    assert loaded == {"rest"}
    assert check_plan(plan.name, plan.resolved(), "").conditions == plan.conditions
    with pytest.raises(SmiscopeError, match=r'has no "idle"; .*rest'):
        read(two.replace('["rest"]', '["idle"]'))


def test_the_seed_changes_the_order():
    plan, _ = read_plan("quick")
    assert make_schedule(plan, ["a"], 1) != make_schedule(plan, ["a"], 2)


@pytest.mark.parametrize(("phases", "distinct"), [("in-step", 1), ("independent", 3)])
def test_phases(read, phases, distinct):
    plan = read(f'{PLAN}on = "all"\nphases = "{phases}"')
    trial = make_schedule(plan, ["a"], 1)[0]
    assert (
        len(
            {load_for(plan.conditions[0], trial, frozenset({"peer"}), n, 1).phase for n in range(3)}
        )
        == distinct
    )


def test_a_bad_plan_leaves_nothing_behind(tmp_path):
    (tmp_path / "bad.toml").write_text(PLAN.replace("100ms", "100"))
    result = CliRunner().invoke(main, ["run", f"{tmp_path}/bad.toml", "--out", f"{tmp_path}/run"])
    assert result.exit_code == 1
    assert "has no unit" in result.stderr
    assert "Booting" not in result.stderr
    assert "Starting" not in result.stderr
    assert not (tmp_path / "run").exists()


def test_dry_run_prints_the_schedule(tmp_path):
    result = CliRunner().invoke(main, ["run", "quick", "--dry-run", "--out", f"{tmp_path}/run"])
    assert result.stdout.count("period=1s duration=100ms") == 3
    assert "15 trials and 1 warm-up. Expected time for each target: 0:00:47" in result.stdout
    assert not (tmp_path / "run").exists()


def test_a_printed_plan_is_a_start(read):
    assert "quick " in CliRunner().invoke(main, ["plans"]).stdout
    printed = CliRunner().invoke(main, ["plans", "quick"]).stdout
    assert read(printed).conditions == read_plan("quick")[0].conditions


@pytest.mark.parametrize(
    ("clean", "pasted", "named"),
    [
        ("blocks = 2", "blocks\u00a0= 2", "line 1, column 7 has a non-breaking space (U+00A0)"),
        ("blocks = 2", "\u00a0blocks = 2", "line 1, column 1 has a non-breaking space"),
        ("seconds = 2", "seconds =\u202f2", "line 6, column 10 has a narrow non-breaking space"),
        ('"openssl"', '"open\u200bssl"', "line 5, column 13 has a zero width space"),
        ('"1s"', "\u201c1s\u201d", "line 11, column 10 has a left double quotation mark"),
    ],
)
def test_a_pasted_lookalike_is_named(read, clean, pasted, named):
    with pytest.raises(SmiscopeError) as refusal:
        read(PLAN.replace(clean, pasted))
    assert named in str(refusal.value)


def test_a_lookalike_in_a_command_is_warned_of_and_in_a_comment_is_not(tmp_path):
    path = tmp_path / "plan.toml"
    path.write_text('[[workloads]] # a\u00a0b\nname = "command"\nrun = "echo #\u00a01"\n', "utf-8")
    (notice,) = read_plan(str(path))[1]
    assert "line 3, column 14 has a non-breaking space" in notice.text


def test_a_condition_gives_back_its_stored_table():
    root = Path(__file__).parents[2]
    manifests = [
        *root.glob("tests/formats/1/*/manifest.json"),
        *root.glob("results/reference/*/m*"),
    ]
    plans = [
        m["plan"] for m in map(json.loads, map(Path.read_text, manifests)) if m["kind"] == "plan"
    ]
    assert len(plans) >= 17
    for stored in plans:
        again = check_plan("stored", stored, "stored").resolved()["conditions"]
        assert json.dumps(again) == json.dumps(stored["conditions"])


def test_every_probe_is_registered():
    folder = Path(__file__).parents[2] / "runner/smiscope/probes"
    modules = {path.stem for path in folder.glob("*.py") if "def prepare" in path.read_text()}
    assert {prepare.__module__.rpartition(".")[2] for prepare in PROBES.values()} == modules


@given(st.sets(st.integers(0, 8191), min_size=1))
def test_a_list_of_cpus_survives_being_written(cpus):
    assert parse_cpus(format_cpus(cpus)) == parse_cpus(" , ".join(f"{n:02}" for n in cpus)) == cpus


@pytest.mark.parametrize("text", ["", "1,", "3-1", "0-3000000", "8192", "0x1", "\u0661"])
def test_bad_lists_of_cpus(text):
    with pytest.raises(ValueError, match="not a list of CPUs"):
        parse_cpus(text)
