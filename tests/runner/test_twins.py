# SPDX-License-Identifier: MIT
"""Sham twins: which conditions get one, and how they are scheduled, stored and resumed."""

import pytest
from click.testing import CliRunner

import smiscope_analysis as sa
from smiscope.cli import main
from smiscope.cli.injection import read_trace
from smiscope.plan import make_schedule, read_plan
from smiscope.plan.reading import check_plan
from smiscope.plan.schedule import load_for, real_trial
from smiscope.plan.search import plan_for_search
from smiscope.plan.twins import with_twins
from smiscope.run.pending import new_run, resumed_run
from smiscope.targets import parse_targets
from smiscope_core.model import SmiscopeError

HEAD = 'blocks = 2\nworkloads = [{ name = "idle" }, { name = "openssl" }]\n'
FAST = 'generator = "delay"\nperiod = "2ms"\nduration = "110us"\n'
SLOW = 'generator = "delay"\nperiod = "10.1ms"\nduration = "110us"\n'
TURBOSTAT = 'probes = ["turbostat"]\n'


def table(keys, name="it"):
    return f'[[conditions]]\nname = "{name}"\n{keys}'


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "dense.csv").write_text("start_us,length_us\n0,100\n2000,200\n5000,100\n")
        (tmp_path / "plan.toml").write_text(HEAD + text)
        return read_plan(str(tmp_path / "plan.toml"), read_trace)[0]

    return read


def names(plan):
    return [condition.name for condition in plan.conditions]


@pytest.mark.parametrize(
    ("text", "has_twin"),
    [
        (table(FAST), True),
        (table(FAST + "sham = false"), False),
        (table(SLOW), False),
        (table(SLOW.replace("10.1ms", "10ms")), True),
        (table(SLOW + "burst = 2"), True),
        (table(SLOW + "SHAM = true"), True),
        (TURBOSTAT + table(SLOW), True),
        (TURBOSTAT + table(SLOW + "sham = false"), False),
        (TURBOSTAT + table('generator = "sham"\nperiod = "2ms"'), False),
        (table('generator = "stall"\ntrace = "dense.csv"'), True),
    ],
)
def test_a_twin_comes_where_the_timer_could_matter(read, text, has_twin):
    assert names(read(text)) == (["it", "it (sham)"] if has_twin else ["it"])


@pytest.mark.parametrize(
    "keys",
    [
        FAST + 'timing = "gap"\nburst = 3',
        'generator = "blackbox"\nperiod = "2ms"\ncode = 0x12',
        'generator = "chipset"\nperiod = "1.5ms"',
        'generator = "integrity"\nperiod = "5ms"\nduration = "1ms"',
        'generator = "delay"\ntrace = "dense.csv"',
    ],
)
def test_a_twin_asks_for_no_pause_and_is_read_back_from_a_run(read, tmp_path, keys):
    plan = read(table(keys + '\nworkloads = ["idle"]', "x" * 200))
    store = new_run(plan, parse_targets(["vm"]), []).store(tmp_path / "run")
    run, (real, twin) = sa.load(store.folder), plan.conditions
    for load in (twin.load, run.condition(twin.name).load):
        assert (load.generator, load.is_smi, load.share, load.pause_ns) == ("sham", False, 0, None)
        assert (load.longest_ns, load.risky_code, load.rate_hz) == (0, None, real.load.rate_hz)
        assert load.describe().startswith(f"no pauses, only the {real.load.generator} generator")
    assert run.condition(twin.name).sham_of == real.name
    assert (twin.workloads, run.label(twin.name)) == (("idle",), twin.name)
    assert names(resumed_run(plan, store.folder, [], []).plan) == names(plan)


def test_each_point_of_a_sweep_is_judged_by_itself(read):
    plan = read(table(FAST.replace('"2ms"', '["2ms", "1s"]') + 'on = "all"\nphases = "in-step"'))
    assert names(plan) == ["it every 2ms", "it every 2ms (sham)", "it every 1s"]
    assert (plan.conditions[1].on, plan.conditions[1].phases) == ("all", "in-step")


@pytest.mark.parametrize(
    "keys", [FAST, FAST + 'timing = "random"', 'generator = "delay"\ntrace = "dense.csv"']
)
def test_a_twin_draws_what_its_real_condition_draws_in_each_block(read, keys):
    plan, drawn = read(table(keys)), {"it": {}, "it (sham)": {}}
    schedule = make_schedule(plan, ["a", "b"], seed=1)
    for trial in (trial for trial in schedule if trial.condition in drawn):
        condition = plan.condition(trial.condition)
        like = real_trial(schedule, trial, condition)
        load = load_for(condition, like, frozenset({"injector"}), 0, 1, vary_phase=True)
        drawn[condition.name][trial.target, trial.block, trial.workload] = load.as_sham()
    assert drawn["it"] == drawn["it (sham)"]
    assert len({load.driver_args() for load in drawn["it"].values()}) == 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            table(FAST) + table(SLOW, "it (sham)"),
            'rename that condition, or set sham = false in "it"',
        ),
        (table(FAST) + table(SLOW + 'sham_of = "it"', "other"), "is not the sham twin of"),
        (table(FAST + 'sham_of = "gone"'), "is not the sham twin of"),
        (table('generator = "sham"\nperiod = "2ms"\nsham = true'), "needs no sham of its own"),
        (table(FAST + 'sham = "no"'), "sham: should be a valid boolean"),
    ],
)
def test_a_faulty_twin_is_refused_with_the_fix(read, text, message):
    with pytest.raises(SmiscopeError, match=message):
        read(text)


def test_the_largest_plan_can_be_stored_with_its_twins_and_run_again(read):
    durations = [f"{us}us" for us in range(1, 1001)]
    plan = read(table(FAST.replace('"110us"', str(durations))))
    assert len(plan.conditions) == 2000
    assert with_twins(check_plan("plan", plan.resolved(), "stored")) == plan


def test_a_run_that_began_without_twins_is_resumed_without_them(read, tmp_path):
    plan = read(table(FAST))
    older = new_run(plan.filter_conditions(lambda c: not c.sham_of), parse_targets(["vm"]), [])
    resumed = resumed_run(plan, older.store(tmp_path / "run").folder, [], [])
    assert (names(resumed.plan), resumed.schedule) == (["it"], older.schedule)
    assert sa.load(tmp_path / "run").conditions == ["baseline", "it"]


def test_a_search_has_no_twins(read):
    plan = read(TURBOSTAT + table(FAST) + '[[limits]]\nmetric = "throughput"\nmin = 1')
    assert plan_for_search(plan).conditions == ()


def test_a_dry_run_of_power_lists_twins_on_the_machine_with_idle_states():
    lines = CliRunner().invoke(main, ["run", "power", "--dry-run"]).stdout.splitlines()
    trials = [line for line in lines if "block" in line]
    twins = [line for line in trials if "(sham)  generator=sham" in line and "(no pauses)" in line]
    assert all("vm:cstates=on" in line for line in trials)
    assert len(trials) - sum("baseline" in line for line in trials) == 2 * len(twins) > 0
