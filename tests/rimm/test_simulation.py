# SPDX-License-Identifier: MIT
"""RIMM-SIM against the published tables, and against cases worked out on paper."""

import math
from dataclasses import asdict, replace
from fractions import Fraction

import numpy as np
import pytest

from smiscope_analysis.models.rimm.coverage import CoverageModel
from smiscope_analysis.models.rimm.scenario import NamedCheck, Scenario
from smiscope_analysis.models.rimm.simulation import bins_needed_per_second, simulate
from smiscope_analysis.stats.rimm import estimate
from smiscope_core.model import MS, SECOND, US
from smiscope_core.rimm.queue import Policy, Queue
from smiscope_core.rimm.tasks import Check, CostModel, cut

BOTH = Scenario(policy="priority", backfill=True, aging=True, checks_per_second=Fraction(70))


def trend(name, scenarios):
    return [estimate(scenario, range(2)).outputs[name].value for scenario in scenarios]


@pytest.mark.slow
def test_scaling_goes_the_published_way():
    def falls(values):
        return all(np.diff(values) < 0)

    larger = [replace(BOTH, bin_ns=us * US) for us in (100, 700, 1400)]
    waiting = trend("waiting_tasks", larger)
    assert waiting == pytest.approx([waiting[0]] * 3, rel=0.02)
    same_tasks = [replace(one, task_size_ns=100 * US) for one in larger]
    oftener = [replace(BOTH, bins_per_second=Fraction(n)) for n in (12, 48, 96)]
    fewer = [replace(oftener[-1], checks_per_second=Fraction(n)) for n in (400, 200, 70)]
    assert all(falls(trend("oldest_age_s", line)) for line in (same_tasks, oftener, fewer))
    assert falls(trend("tasks_per_bin", oftener))
    assert falls(trend("tasks_per_bin", same_tasks[::-1]))


def test_every_output_of_a_run_worked_out_on_paper():
    # Checks of 100 + 100 + 50 us come at 0, 1 and 2 s. Bins of 150 us go at 1, 2 and 3 s, and
    # hold 100, 100 + 50 and 100. Five Tasks are left at 3 s: two from 1 s, and three from 2 s.
    scenario = Scenario(
        bin_ns=150 * US,
        task_size_ns=100 * US,
        checks=(NamedCheck("text", 250 * US),),
        bins_per_second=Fraction(1),
        checks_per_second=Fraction(1),
        duration_ns=3 * SECOND,
    )
    assert list(asdict(simulate(scenario, 1)).values()) == pytest.approx(
        [3, 1, 4, 3, 4 / 3, 350 / 3, 100, 150, 350 / 4.5, 2, (1 + 2 + 2 + 2) / 4, 2, 5, 2, 7]
    )
    assert bins_needed_per_second(scenario) == pytest.approx(2, rel=0.001)
    assert math.isnan(simulate(replace(scenario, duration_ns=SECOND), 1).check_time_s)


def test_priorities_can_be_named_or_levelled():
    checks = (NamedCheck("slow", 300 * US, 1), NamedCheck("urgent", 100 * US, 5))
    scenario = Scenario("priority", checks=checks, bins_per_second=Fraction(10))

    def order(scenario):
        names = []
        simulate(scenario, 1, lambda _, packed: names.append(packed[0].task.check))
        return names[:4]

    assert order(scenario) == ["urgent", "slow", "urgent", "slow"]
    assert order(replace(scenario, lowest_priority=True)) == ["slow"] * 3 + ["urgent"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario",
    [
        Scenario(),
        Scenario(max_tasks=1),
        Scenario("priority", sizes="normal", tasks_per_check=30),
        Scenario("priority", backfill=True),
        Scenario("priority", backfill=True, aging=True),
    ],
)
def test_a_queue_grows_only_below_the_bin_rate_that_it_is_said_to_need(scenario):
    def left_over(factor):
        rate = Fraction(factor * bins_needed_per_second(scenario)).limit_denominator(1000)
        long = replace(scenario, bins_per_second=rate, duration_ns=500 * SECOND)
        return simulate(long, 1).waiting_tasks / long.tasks

    assert left_over(1.07) < 0.005
    assert left_over(0.93) > 0.02


def test_tiny_tasks_need_the_bins_that_their_work_fills():
    scenario = Scenario(bin_ns=SECOND, task_size_ns=2 * US, checks_per_second=Fraction(10_000))
    assert bins_needed_per_second(scenario) == pytest.approx(50_000 * 1.5e-6, rel=0.01)


@pytest.mark.parametrize("budget_us", [150, 400, 1500, 90_000])
def test_a_pass_and_its_chance_match_the_schedulers_own(budget_us):
    costs = CostModel(per_byte_ns=11, per_task_ns=5 * US, per_bin_ns=60 * US)
    watch = CoverageModel(3_000_001, budget_us * US, 0.02, costs)
    room_ns = budget_us * US - costs.per_bin_ns
    queue = Queue(Policy(room_ns))
    queue.add(cut(Check("text", 3_000_001), costs, room_ns))
    smis_ns = [60 * US + sum(p.task.cost_ns for p in b) for b in iter(queue.take_bin, [])]
    assert max(smis_ns) <= budget_us * US
    assert watch.pass_s == pytest.approx(len(smis_ns) * max(smis_ns) / 0.02 / SECOND)
    # A byte is read at the same point of every pass, and a change begins at any time.
    lasting_s, begins_s = 0.3 * watch.pass_s, np.random.default_rng(1).uniform(0, 1e4, 20_000)
    reads = np.floor((begins_s + lasting_s) / watch.pass_s) - np.floor(begins_s / watch.pass_s)
    assert watch.chance_seen(lasting_s) == pytest.approx((reads > 0).mean(), abs=0.01)
    assert watch.chance_seen(2 * watch.pass_s) == 1


def test_passes_that_are_asked_for_too_often_pile_up():
    # 1 MiB at 1 us a byte is 1.05 s of hashing, in 10% of the time.
    watch = CoverageModel(2**20, 64 * MS, 0.1, CostModel(1000))
    assert watch.pass_s == pytest.approx(10.5, rel=0.04)
    rare, often = (replace(watch, passes_per_second=rate) for rate in (1 / 60, 1 / 5))
    assert (rare.grows, rare.revisit_s) == (False, 60)
    assert (often.grows, often.revisit_s) == (True, watch.pass_s)
